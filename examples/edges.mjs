// Runs the kernel of edges.cl under Node, and draws the edges of a disc. First make the module and its loader:
//
//   lanecast compile examples/edges.cl --target wasm -o kernels.wasm
//   lanecast compile examples/edges.cl --target wasm -o kernels.mjs
//   node examples/edges.mjs
import { readFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";

const { load } = await import(pathToFileURL("kernels.mjs"));
const { edges } = await load(await readFile("kernels.wasm"));

const width = 72, height = 20;
const isInside = (x, y) => Math.hypot((x - width / 2) / 2, y - height / 2) < 8;
const image = Uint8Array.from({ length: width * height }, (_, i) => 40 * isInside(i % width, Math.floor(i / width)));
const out = new Uint8Array(image.length);
edges([width, height], image, out, width, height);

for (let y = 0; y < height; y++)
  console.log(Array.from(out.subarray(y * width, (y + 1) * width), (strength) => " .+#"[strength >> 6]).join(""));
