/** A picture's histogram with its two percentile limits, its scale and its colour map. */
import { button, press, select } from "./controls.js";
import { clamp, format, html, setText } from "./dom.js";
import { BINS, COLOUR_MAPS, QUANTILES, alongAxis, limitsOf } from "./paint.js";
import { SMOOTHINGS } from "./smooth.js";

/** @typedef {import("./types.js").Look} Look */
/** @typedef {import("./types.js").Picture} Picture */

const HEIGHT_PX = 48;

export class Contrast {
    /**
     * @param {Look} look
     * @param {(look: Look) => void} change
     */
    constructor(look, change) {
        this.look = look;
        this.change = change;
        /** @type {Picture | undefined} */
        this.picture = undefined;
        this.bars = html("canvas", { width: BINS, height: HEIGHT_PX });
        this.handles = {
            low: this.makeHandle("low", "Lower percentile"),
            high: this.makeHandle("high", "Upper percentile"),
        };
        this.histogram = html("div", {
            class: "histogram",
            pointerdown: (event) => this.grab(event),
            dblclick: () => change({ ...this.look, low: look.low, high: look.high }),
        }, this.bars, this.handles.low, this.handles.high);
        this.limits = html("span", { class: "limits" });
        this.log = button("Log", () => change({ ...this.look, log: !this.look.log }), { class: "quiet" });
        this.map = select("Colour map", Object.keys(COLOUR_MAPS).map((name) => [name, name]),
            (map) => change({ ...this.look, map }));
        this.smoothing = select("Smoothing", SMOOTHINGS, (period) => change({ ...this.look, lowPass: Number(period) }));
        this.elements = [this.histogram, this.limits, this.log, this.map];
        if (look.lowPass !== undefined) this.elements.push(this.smoothing);
    }

    /**
     * @param {"low" | "high"} end
     * @param {string} label
     * @returns {HTMLElement}
     */
    makeHandle(end, label) {
        /** @param {KeyboardEvent} event */
        const keydown = (event) => {
            const sign = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
            if (!sign) return;
            event.preventDefault();
            this.setLimit(end, this.look[end] + sign * (event.shiftKey ? 2 : 0.1));
        };
        return html("div", { class: "handle", role: "slider", tabindex: 0, "aria-label": label, keydown });
    }

    /**
     * @param {"low" | "high"} end
     * @param {number} percentile
     */
    setLimit(end, percentile) {
        const [least, most] = end === "low" ? [0, this.look.high - 0.1] : [this.look.low + 0.1, 100];
        this.change({ ...this.look, [end]: Math.round(10 * clamp(percentile, least, most)) / 10 });
    }

    /** @param {PointerEvent} down */
    grab(down) {
        const box = this.histogram.getBoundingClientRect();
        /** @type {(end: "low" | "high") => number} */
        const distance = (end) => Math.abs(this.handles[end].getBoundingClientRect().left - down.clientX);
        const end = distance("low") < distance("high") ? "low" : "high";
        /** @param {PointerEvent} event */
        const move = (event) => {
            const { picture } = this;
            if (!picture) return;
            const along = (event.clientX - box.left) / box.width;
            const above = picture.payload.subarray(0, QUANTILES)
                .findIndex((value) => alongAxis(picture, this.look.log, value) >= along);
            this.setLimit(end, above < 0 ? 100 : above / 10);
        };
        this.histogram.setPointerCapture(down.pointerId);
        this.histogram.onpointermove = move;
        this.histogram.onlostpointercapture = () => {
            this.histogram.onpointermove = null;
        };
        move(down);
    }

    /**
     * @param {Picture} picture
     * @param {Look} look
     */
    show(picture, look) {
        this.picture = picture;
        this.look = look;
        const limits = limitsOf(picture, look);
        const [low, high] = limits.map((value) => clamp(alongAxis(picture, look.log, value), 0, 1));
        const counts = picture.payload.subarray(QUANTILES + (look.log ? BINS : 0)).subarray(0, BINS);
        const tallest = Math.max(...counts);
        const context = /** @type {CanvasRenderingContext2D} */ (this.bars.getContext("2d"));
        context.clearRect(0, 0, BINS, HEIGHT_PX);
        counts.forEach((count, bin) => {
            context.fillStyle = bin + 1 >= low * BINS && bin <= high * BINS ? "#8793a3" : "#8793a355";
            context.fillRect(bin, HEIGHT_PX, 1, -Math.ceil(HEIGHT_PX * Math.sqrt(count / tallest)));
        });
        for (const [end, along] of /** @type {["low" | "high", number][]} */ ([["low", low], ["high", high]])) {
            this.handles[end].style.left = `${100 * along}%`;
            this.handles[end].setAttribute("aria-valuenow", `${look[end]}`);
        }
        this.histogram.title = `From ${format(limits[0])} to ${format(limits[1])}. Double-click to reset.`;
        setText(this.limits, `${look.low}–${look.high}%`);
        press(this.log, look.log);
        if (this.map.value !== look.map) this.map.value = look.map;
        if (this.smoothing.value !== `${look.lowPass}`) this.smoothing.value = `${look.lowPass ?? -1}`;
    }
}
