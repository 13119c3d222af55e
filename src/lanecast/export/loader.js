// Made by lanecast, for the .wasm file that the same source and options give.
//
//   const kernels = await load(bytes);      // Or a WebAssembly.Module, or what fetch() returns.
//   kernels.NAME(range, ...args);
//
// The range is a number, an array of up to three, x first, or { global, local, offset }. The arguments are typed
// arrays and numbers. A `local` pointer takes its size in bytes. An array with several axes is followed by their sizes.

/** A check failed while a kernel ran. It has `file`, `line` and `workItem`, and for bounds also `array` and `index`. */
export class KernelError extends Error {
  name = "KernelError";
}

export async function load(source) {
  let code = await source;
  if (code?.arrayBuffer) code = await code.arrayBuffer();
  const module = code instanceof WebAssembly.Module ? code : await WebAssembly.compile(code);
  const { exports } = await WebAssembly.instantiate(module);
  if (!KERNELS.every((kernel) => kernel.variants.every((variant) => variant.symbol in exports)))
    throw new Error("this loader was made for another .wasm file; make both from the same source and options");
  const base = exports.memory.buffer.byteLength;
  const entry = (kernel) => [kernel.name, (range, ...args) => launch(exports, base, kernel, range, args)];
  return Object.fromEntries(KERNELS.map(entry));
}

const product = (sizes) => sizes.reduce((a, b) => a * b, 1);
const aligned = (bytes) => Math.ceil(bytes / ABI.alignment) * ABI.alignment;
const bytesOf = (view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
const kindOf = (view) => view?.[Symbol.toStringTag]?.replace("Clamped", "");

function triple(what, given, least, filler) {
  const sizes = [given].flat();
  if (!sizes.length || sizes.length > 3 || !sizes.every((size) => Number.isSafeInteger(size) && size >= least))
    throw new RangeError(`${what} must be 1 to 3 integers of at least ${least}, not ${given}`);
  return [...sizes, filler, filler].slice(0, 3);
}

function makeGrid(kernel, range) {
  const given = range?.global === undefined ? { global: range } : range;
  const global = triple("the range", given.global, 0, 1), offset = triple("the offset", given.offset ?? 0, 0, 0);
  const dimensions = [given.global].flat().length;
  let usual = Math.min(global[0], ABI.defaultGroup) || 1;
  while (global[0] % usual) usual--;
  const local = triple("the local size", given.local ?? kernel.localSize ?? usual, 1, 1);
  if (offset.slice(dimensions).some(Boolean)) throw new RangeError("the offset has more axes than the range");
  const ends = global.map((size, axis) => size + offset[axis]);
  if (Math.max(product(global), ...ends) > ABI.mostItems) throw new RangeError("the range has too many work-items");
  if (kernel.localSize && `${local}` !== `${kernel.localSize}`)
    throw new RangeError(`the local size is ${local}, but the kernel's reqd_work_group_size is ${kernel.localSize}`);
  if (product(local) > ABI.mostGroupItems) throw new RangeError(`a group has over ${ABI.mostGroupItems} work-items`);
  if (product(global) && global.some((size, axis) => size % local[axis]))
    throw new RangeError(`the range ${global} is not a multiple of the local size ${local}`);
  return { global, local, offset, dimensions, ends, groups: global.map((size, axis) => size / local[axis]) };
}

// Returns the bytes of a value, a view of an array, or the size of local memory.
function checked(parameter, arg, following) {
  const { name, space, kind, size, rank, rowMultiple } = parameter;
  const refuse = (wanted) => {
    throw new TypeError(`'${name}' must be ${wanted}`);
  };
  if (space === "local") return Number.isSafeInteger(arg) && arg >= 0 ? arg : refuse("a number of bytes");
  if (!space && kind && !ArrayBuffer.isView(arg)) {
    const Lanes = globalThis[kind], lanes = [arg].flat(), view = new Lanes(size / Lanes.BYTES_PER_ELEMENT);
    const isNumber = (lane) => (kind.startsWith("Float") && typeof lane === "number") || typeof lane === "bigint" || Number.isInteger(lane);
    if (lanes.length !== parameter.lanes || !lanes.every(isNumber)) refuse(`${parameter.lanes} of what ${kind} holds`);
    view.set(lanes.map(kind.startsWith("Big") ? BigInt : Number));
    return kind.startsWith("Float") || lanes.every((lane, i) => lane == view[i]) ? view : refuse(`in ${kind}'s range`);
  }
  const view = arg === null ? new globalThis[kind ?? "Uint8Array"]() : arg;
  if (!ArrayBuffer.isView(view) || (kind && kindOf(view) !== kind)) refuse(kind ?? "a typed array or a DataView");
  const shape = following.slice(0, rank > 1 ? rank : 0).map(Number), isSized = !space || rank !== 1;
  if (isSized && (view.byteLength !== size * product(shape) || shape.some((length) => length < 0)))
    refuse(`of ${size * product(shape)} bytes, not ${view.byteLength}`);
  if ((isSized ? size * (shape.at(-1) ?? 1) : view.byteLength) % rowMultiple) refuse(`in rows of ${rowMultiple} bytes`);
  return view;
}

// Views of one buffer keep their distances, and so their overlaps. Returns their addresses, and the end of the last.
function layOut(views, end) {
  const shifts = new Map();
  for (const buffer of new Set(views.map((view) => view.buffer))) {
    const own = views.filter((view) => view.buffer === buffer), low = Math.min(...own.map((view) => view.byteOffset));
    shifts.set(buffer, aligned(end) - low + (low % ABI.alignment));
    end = shifts.get(buffer) + Math.max(...own.map((view) => view.byteOffset + view.byteLength));
  }
  return [(view) => shifts.get(view.buffer) + view.byteOffset, end];
}

function launch(exports, base, kernel, range, args) {
  const { parameters } = kernel, grid = makeGrid(kernel, range);
  if (args.length !== parameters.length)
    throw new TypeError(`${kernel.name} takes a range, and then ${parameters.map((p) => p.name).join(", ")}`);
  const values = parameters.map((parameter, i) => checked(parameter, args[i], args.slice(i + 1)));
  if (!product(grid.global)) return;
  const arrays = values.filter((_, i) => parameters[i].space === "global");
  const outputs = [...new Set(values.filter((_, i) => parameters[i].isWritten))];
  const status = base + 8 * kernel.words, [address, end] = layOut(arrays, status + 8 * ABI.statusWords);
  const meet = (a, b) => address(a) < address(b) + b.byteLength && address(b) < address(a) + a.byteLength;
  const isDisjoint = outputs.every((a) => arrays.filter((b) => meet(a, b)).length < 2);
  const promised = (i) => (parameters[i].space === "global" ? values[i].byteLength : values[i][0] ?? values[i]);
  const variants = kernel.variants.filter(
    ({ disjoint, small, localSize, promises }) =>
      (isDisjoint || !disjoint) &&
      (Math.max(...grid.ends) < ABI.smallRange || !small) &&
      `${localSize ?? grid.local}` === `${grid.local}` &&
      promises.every(([i, low, high]) => BigInt(low) <= promised(i) && promised(i) <= BigInt(high)),
  );
  if (!variants.length) throw new RangeError(ABI.unlikeTheLaunch);

  let localBytes = 0;
  const words = new BigInt64Array(kernel.words + ABI.statusWords);
  words.set([...grid.global, ...grid.local, ...grid.offset, ...grid.groups, grid.dimensions].map(BigInt));
  parameters.forEach(({ space, word }, i) => {
    if (!space) return bytesOf(words).set(bytesOf(values[i]), 8 * word);
    words.set((space === "local" ? [localBytes, values[i]] : [address(values[i]), values[i].byteLength]).map(BigInt), word);
    if (space === "local") localBytes += aligned(values[i]);
  });
  const scratch = variants.map(({ fixedBytes, itemBytes }) => fixedBytes + aligned(itemBytes * product(grid.local)));
  const needed = aligned(end) + Math.max(...scratch) + localBytes;
  if (needed >= 2 ** 31) throw new RangeError(`the launch needs ${needed} bytes, and the limit is 2 GiB: split it`);
  exports.memory.grow(Math.max(Math.ceil((needed - exports.memory.buffer.byteLength) / 65536), 0));
  const memory = new Uint8Array(exports.memory.buffer), copyOf = (x) => memory.subarray(address(x), address(x) + x.byteLength);
  memory.set(bytesOf(words), base);
  for (const view of arrays) copyOf(view).set(bytesOf(view));
  // In a shared buffer, the bytes that the kernel leaves alone may be another worker's.
  const before = outputs.map((view) => kindOf(view.buffer) === "SharedArrayBuffer" && copyOf(view).slice());
  const count = BigInt(product(kernel.byGroups ? grid.groups : grid.global));
  let outcome;
  const run = ({ symbol }) => (outcome = exports[symbol](base, 0n, count, aligned(end), status));
  const variant = variants.find((each) => run(each) !== ABI.declined);
  outputs.forEach((view, i) => {
    const bytes = bytesOf(view);
    if (before[i]) copyOf(view).forEach((byte, at) => byte === before[i][at] || (bytes[at] = byte));
    else bytes.set(copyOf(view));
  });
  if (outcome === ABI.faulted) throw fault(variant.sites, new BigInt64Array(memory.buffer, status), grid.dimensions);
}

function fault(sites, words, dimensions) {
  let [site, detail, extent] = words, { kind, text, stride, file, line, members } = sites[site];
  const workItem = Array.from(words.subarray(3, 3 + dimensions), Number), facts = { file, line, workItem };
  if (kind === "pooled") {
    text = members.split("\n")[BigInt.asUintN(ABI.memberBits, extent)] || text;
    extent >>= BigInt(ABI.memberBits);
  }
  if (["bounds", "pooled", "index"].includes(kind)) {
    // An access that starts inside an array is reported at its first element outside.
    const index = Math.floor(Number(detail < 0 || detail > extent ? detail : extent) / stride);
    Object.assign(facts, { array: text, index });
    text = `index ${index} is outside '${text}', whose length is ${extent / BigInt(stride)}`;
  } else if (kind !== "assert") text = text.replaceAll("{0}", detail).replaceAll("{1}", extent);
  return Object.assign(new KernelError(`${file}:${line}: ${text}, in work-item (${workItem.join(", ")})`), facts);
}
