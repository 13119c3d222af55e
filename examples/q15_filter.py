"""A Q15 low-pass filter with a 40-bit accumulator, as a DSP has, and its error against float.

    python examples/q15_filter.py [WAV]

WAV has 16-bit samples. Without it, a sweep is written to sweep.wav and used. The results are filtered.wav and
q15_filter.png. For comparison, the filter is also run with each product rounded to Q15.
"""

import sys
import wave

import numpy as np
import plots

import lanecast as lc

TAPS, CUTOFF_HZ = 63, 4000
Accumulator = lc.fixed(40, 30)


@lc.kernel
def fir(samples: lc.Array[lc.q15], taps: lc.Array[lc.q15], out: lc.Array[lc.q15]):
    frame, channel = lc.global_id(0), lc.global_id(1)
    total = Accumulator(0)
    for k in range(TAPS):
        total += Accumulator(lc.widening_mul(samples[channel, frame + k], taps[k]))
    out[channel, frame] = lc.convert(total, lc.q15)


@lc.kernel
def narrow_fir(samples: lc.Array[lc.q15], taps: lc.Array[lc.q15], out: lc.Array[lc.q15]):
    frame, channel = lc.global_id(0), lc.global_id(1)
    out[channel, frame] = sum(samples[channel, frame + k] * taps[k] for k in range(TAPS))


def read(path):
    """Return the rate, and the samples with one row for each channel."""
    try:
        with wave.open(path) as file:
            if file.getsampwidth() != 2 or not file.getnframes():
                raise wave.Error("it has no 16-bit samples")
            data, channels = file.readframes(file.getnframes()), file.getnchannels()
            return file.getframerate(), np.frombuffer(data, "<i2").reshape(-1, channels).T
    except (OSError, EOFError, ValueError, wave.Error) as problem:
        sys.exit(f"cannot read {path}: {problem}")


def write(path, rate, samples):
    with wave.open(path, "wb") as file:
        file.setparams((len(samples), 2, rate, 0, "NONE", ""))
        file.writeframes(samples.T.tobytes())


def spectrum(signal, size=1024):
    """Return the mean power in each bin, in dB below a full-scale sine."""
    padded = np.pad(signal, (0, max(size - len(signal), 0)))
    blocks = np.lib.stride_tricks.sliding_window_view(padded, size)[:: size // 4] * np.hanning(size)
    return 10 * np.log10(np.mean(abs(np.fft.rfft(blocks) * 4 / size) ** 2, axis=0) + 1e-16)


def main(path=None):
    if not path:
        time = np.arange(2 * 48000) / 48000
        write(path := "sweep.wav", 48000, lc.convert(0.8 * np.sin(2 * np.pi * 5000 * time**2)[None], lc.q15))
    rate, samples = read(path)
    design = np.sinc(min(2 * CUTOFF_HZ / rate, 0.9) * (np.arange(TAPS) - TAPS // 2)) * np.kaiser(TAPS, 7)
    taps = lc.convert(design / design.sum(), lc.q15)
    padded = np.pad(samples, ((0, 0), (TAPS // 2, TAPS // 2)))
    exact = np.array([np.correlate(row / 32768, taps / 32768) for row in padded]).clip(-1, 32767 / 32768)
    errors, results = {}, {}
    for name, kernel in {"40-bit accumulator": fir, "Q15 accumulator": narrow_fir}.items():
        results[name] = np.empty(samples.shape, np.int16)
        kernel[samples.shape[::-1]](padded, taps, results[name])
        errors[name] = lc.convert(results[name], np.float64, source=lc.q15) - exact
        steps = 32768 * errors[name]
        print(f"{name}: error against float is at most {abs(steps).max():.2f} LSB, and {steps.std():.2f} LSB rms")
    write("filtered.wav", rate, filtered := results["40-bit accumulator"])
    signals = {"input": spectrum(samples[0] / 32768), "filtered": spectrum(filtered[0] / 32768)}
    hertz = np.fft.rfftfreq(1024, 1 / rate)
    plots.save(
        "q15_filter.png",
        plots.panel("Signal: dB against Hz", hertz, signals),
        plots.panel("Error against float: dB against Hz", hertz, {name: spectrum(x[0]) for name, x in errors.items()}),
    )
    print("wrote filtered.wav and q15_filter.png")


if __name__ == "__main__":
    main(*sys.argv[1:2])
