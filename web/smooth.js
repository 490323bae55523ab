/** A picture enlarged for display, by a windowed sinc. That is Fourier interpolation with a short reach, which keeps up
 * with a drag. */

/** @typedef {import("./types.js").Pair} Pair */

const LEAST_SIDE_PX = 640;
const LOBES = 6;
/** The standard deviation, over the period that it halves, of the Gaussian that the library's low-pass is too. */
const SIGMA_PER_PERIOD = Math.sqrt(2 * Math.LN2) / (2 * Math.PI);

/**
 * The choices for a look's `lowPass`, in Å. -1 shows the pixels as they are.
 * @type {[string, string][]}
 */
export const SMOOTHINGS = [["-1", "Pixels"], ["0", "Smooth"]];
for (const period of [0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 20]) SMOOTHINGS.push([`${period}`, `${period} Å blur`]);

/** @type {(x: number) => number} */
const sinc = (x) => (x ? Math.sin(Math.PI * x) / (Math.PI * x) : 1);

/**
 * For each of the new pixels within an old one, the weights of the old pixels around.
 * @param {number} factor
 * @param {number} periodPx
 * @returns {Float32Array[]}
 */
function kernels(factor, periodPx) {
    const sigma = SIGMA_PER_PERIOD * periodPx;
    const spread = Math.ceil(3 * sigma);
    const reach = LOBES + spread;
    /** @type {(x: number) => number} */
    const lanczos = (x) => (Math.abs(x) < LOBES ? sinc(x) * sinc(x / LOBES) : 0);
    return Array.from({ length: factor }, (_, phase) => {
        const weights = Float32Array.from({ length: 2 * reach + 1 }, (__, tap) => {
            const x = tap - reach - ((phase + 0.5) / factor - 0.5);
            let sum = lanczos(x);
            for (let away = 0.25; away <= spread; away += 0.25) {
                sum += Math.exp(-0.5 * (away / sigma) ** 2) * (lanczos(x - away) + lanczos(x + away));
            }
            return sum;
        });
        const total = weights.reduce((a, b) => a + b);
        return weights.map((weight) => weight / total);
    });
}

/**
 * Filters each row, mirrored at its ends, and writes it as a column, so that twice does both axes.
 * @param {Float32Array} values
 * @param {number} width
 * @param {Float32Array[]} phases
 * @returns {Float32Array}
 */
function filterRows(values, width, phases) {
    const [height, taps] = [values.length / width, phases[0].length];
    const out = new Float32Array(values.length * phases.length);
    const line = new Float32Array(width + taps - 1);
    for (let row = 0; row < height; row++) {
        for (let i = 0; i < line.length; i++) {
            const at = (i - (taps >> 1) + 2 * width * taps) % (2 * width);
            line[i] = values[row * width + Math.min(at, 2 * width - 1 - at)];
        }
        for (let column = 0, to = row; column < width; column++) {
            for (const weights of phases) {
                let sum = 0;
                for (let tap = 0; tap < taps; tap++) sum += weights[tap] * line[column + tap];
                out[to] = sum;
                to += height;
            }
        }
    }
    return out;
}

/**
 * @param {Float32Array} values
 * @param {{size: Pair, step: Pair, preview?: boolean}} picture
 * @param {number} lowPass In Å, or 0 for none.
 * @returns {{values: Float32Array, factor: number}}
 */
export function smooth(values, { size, step, preview }, lowPass) {
    const factor = Math.ceil((preview ? LEAST_SIDE_PX / 2 : LEAST_SIDE_PX) / Math.max(...size));
    if (factor === 1 && !lowPass) return { values, factor };
    const across = filterRows(values, size[1], kernels(factor, Math.min(lowPass / step[1], size[1])));
    return { values: filterRows(across, size[0], kernels(factor, Math.min(lowPass / step[0], size[0]))), factor };
}
