/** From a picture's values to colours. */
import { clamp } from "./dom.js";
import { smooth } from "./smooth.js";

/** @typedef {import("./types.js").Picture} Picture */
/** @typedef {import("./types.js").Look} Look */

export const QUANTILES = 1001;
export const BINS = 64;

/**
 * Evenly spaced colours. Viridis and inferno follow the CC0 maps of van der Walt and Smith.
 * @type {Record<string, number[]>}
 */
export const COLOUR_MAPS = {
    Grey: [0x000000, 0xffffff],
    Inverted: [0xffffff, 0x000000],
    Viridis: [0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30, 0xfde725],
    Inferno: [0x000004, 0x210c4a, 0x57106e, 0x8a226a, 0xbc3754, 0xe45a31, 0xf98e09, 0xf9cb35, 0xfcffa4],
    "Blue–red": [0x12356b, 0x5b9bd0, 0xf5f5f5, 0xdd7a62, 0x701020],
    Cyclic: [0xe8dfe6, 0x6a86c0, 0x30183c, 0xb85c50, 0xe8dfe6],
};

/**
 * 256 colours, as a canvas stores them.
 * @param {number[]} stops
 * @returns {Uint32Array}
 */
function palette(stops = COLOUR_MAPS.Grey) {
    const bytes = new Uint8ClampedArray(4 * 256).fill(255);
    for (let level = 0; level < 256; level++) {
        const along = (level / 255) * (stops.length - 1);
        const [low, high] = [stops[Math.floor(along)], stops[Math.ceil(along)]];
        for (let channel = 0; channel < 3; channel++) {
            const [a, b] = [low, high].map((colour) => (colour >> (16 - 8 * channel)) & 255);
            bytes[4 * level + channel] = a + (b - a) * (along % 1);
        }
    }
    return new Uint32Array(bytes.buffer);
}

/**
 * @param {Picture} picture
 * @param {number} slice
 * @returns {Float32Array}
 */
export function pixelsOf({ payload, size: [rows, columns] }, slice = 0) {
    return payload.subarray(QUANTILES + 2 * BINS + slice * rows * columns).subarray(0, rows * columns);
}

/** @type {(picture: Picture) => boolean} The centre of mass itself: its length, then its two parts. */
export const isVector = ({ com }) => Boolean(com && com.kind === "com");

/** Hues for directions, clockwise on the screen from the right. */
export const WHEEL = [0xff2a2a, 0xe8d800, 0x20d030, 0x00d8e8, 0x4060ff, 0xf030f0, 0xff2a2a];

/**
 * Where a value lies along the histogram, from 0 to 1 between its ends.
 * @param {Picture} picture
 * @param {boolean} log
 * @param {number} value
 * @returns {number}
 */
export function alongAxis({ axis: { base, knee, top } }, log, value) {
    if (!log) return (value - base) / (top - base);
    return Math.log1p(Math.max(value - base, 0) / knee) / Math.log1p((top - base) / knee);
}

/**
 * The values at the look's percentiles. A sparse pattern may be zero at both, and then the axis's top stands in.
 * @param {Picture} picture
 * @param {Look} look
 * @returns {[number, number]}
 */
export function limitsOf(picture, look) {
    const [low, high] = [look.low, look.high].map((share) => picture.payload[clamp(Math.round(10 * share), 0, 1000)]);
    return [low, high > low ? high : Math.max(picture.axis.top, low + picture.axis.knee)];
}

const HUES = new Uint8Array(palette(WHEEL).buffer);

/**
 * Gives a grey picture of a vector's length the hue of its direction.
 * @param {Picture} picture
 * @param {Uint8ClampedArray} bytes
 */
function tint(picture, bytes) {
    const [down, right] = [pixelsOf(picture, 1), pixelsOf(picture, 2)];
    for (let i = 0; i < down.length; i++) {
        const hue = 4 * (Math.round((128 / Math.PI) * Math.atan2(down[i], right[i])) & 255);
        for (let channel = 0; channel < 3; channel++) bytes[4 * i + channel] *= HUES[hue + channel] / 255;
    }
}

export class Painter {
    /** @param {HTMLCanvasElement} canvas */
    constructor(canvas) {
        this.canvas = canvas;
        this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
        this.image = new ImageData(1, 1);
        this.map = "Grey";
        this.colours = palette();
        /** @type {{of?: Picture, lowPass?: number, values: Float32Array, factor: number}} */
        this.smoothed = { values: new Float32Array(), factor: 0 };
    }

    /**
     * @param {Picture} picture
     * @param {Look} look
     * @param {[number, number]} limits
     * @param {Float32Array} pixels
     * @returns {number} The canvas's pixels for each of the picture's, or 0 if it was not smoothed.
     */
    paint(picture, look, limits, pixels = pixelsOf(picture)) {
        const { lowPass = -1 } = look;
        if (lowPass >= 0 && (picture !== this.smoothed.of || lowPass !== this.smoothed.lowPass)) {
            this.smoothed = { of: picture, lowPass, ...smooth(pixels, picture, lowPass) };
        }
        const { values, factor } = lowPass < 0 ? { values: pixels, factor: 0 } : this.smoothed;
        const [height, width] = picture.size.map((side) => side * (factor || 1));
        if (this.canvas.width !== width || this.canvas.height !== height || this.image.width !== width) {
            Object.assign(this.canvas, { width, height });
            this.image = new ImageData(width, height);
        }
        const map = isVector(picture) ? "Grey" : look.map;
        if (map !== this.map) this.colours = palette(COLOUR_MAPS[this.map = map]);
        const { base, knee } = picture.axis;
        const { colours } = this;
        const { log } = look;
        const [low, high] = log ? limits.map((value) => Math.log(Math.max(value - base, 0) + knee)) : limits;
        const gain = 255.999 / (high - low || 1);
        const out = new Uint32Array(this.image.data.buffer);
        for (let i = 0; i < out.length; i++) {
            const level = ((log ? Math.log(Math.max(values[i] - base, 0) + knee) : values[i]) - low) * gain;
            out[i] = Number.isNaN(level) ? 0 : colours[Math.min(Math.max(level, 0), 255) | 0];
        }
        if (isVector(picture)) tint(picture, this.image.data);
        this.context.putImageData(this.image, 0, 0);
        return factor;
    }
}
