/** A picture on the screen: zoom and pan, its scale bar, and layers of things to drag over it. */
import { button } from "./controls.js";
import { clamp, format, html, pair, roundDown, setText, svg } from "./dom.js";

/** @typedef {import("./types.js").Pair} Pair */
/**
 * Places are in the data's own grid, such as scan positions, where a cell's centre is a whole number.
 * @typedef {object} Geometry
 * @property {Pair} first The place of the picture's first pixel.
 * @property {Pair} pitch From one pixel of the picture to the next.
 * @property {{low: Pair, span: Pair}} field What is seen before any zoom.
 * @property {Pair} step One cell, in `unit`.
 * @property {string} unit
 *
 * @typedef {{move: (place: Pair) => void}} Drag
 *
 * @typedef {object} Layer
 * @property {() => SVGElement[]} draw
 * @property {(place: Pair) => Drag | undefined} [grab] A press on the bare picture.
 * @property {(event: KeyboardEvent) => boolean} [key] Tells whether it used the key.
 */

const MOST_ZOOM = 64;
/** @type {Record<string, Pair | undefined>} */
export const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/**
 * A round length of at most this many cells.
 * @param {Geometry} geometry
 * @param {number} cells
 * @returns {{cells: number, label: string}}
 */
export function scaleBar({ step, unit }, cells) {
    const length = roundDown(cells * step[1]);
    const label = unit === "Å" ? `${format(length / 10)} nm` : `${format(length)} ${unit}`;
    return { cells: length / step[1], label };
}

export class Stage {
    /**
     * @param {string} label
     * @param {(place: Pair | undefined) => void} hover
     */
    constructor(label, hover) {
        /** @type {Geometry | undefined} */
        this.geometry = undefined;
        /** @type {Layer[]} */
        this.layers = [];
        /** The canvas's pixels for each of the picture's, or 0 if those are shown as blocks. */
        this.smoothing = 0;
        /** @type {WeakMap<EventTarget, (place: Pair) => Drag>} */
        this.grips = new WeakMap();
        /** @type {Drag | undefined} */
        this.drag = undefined;
        /** @type {Pair} */
        this.sizePx = [0, 0];
        /** @type {Pair} The middle of the view, in shares of the field. */
        this.middle = [0.5, 0.5];
        this.zoom = 1;
        this.placed = "";
        /** @type {Stage | undefined} Another, which zooms and pans with this one. */
        this.twin = undefined;
        this.canvas = html("canvas", { hidden: true });
        this.overlay = svg("svg", { class: "overlay" });
        this.bar = html("div", { class: "scale-bar", hidden: true });
        this.unzoom = button("", () => this.zoomBy(0), { class: "chip unzoom", title: "Show all (0)", hidden: true });
        this.element = html("div", {
            class: "stage",
            tabindex: 0,
            role: "application",
            "aria-label": label,
            pointerdown: (event) => this.press(event),
            pointermove: (event) => {
                if (!this.geometry) return;
                if (this.drag) this.drag.move(this.placeOf(event));
                hover(this.placeOf(event));
            },
            pointerleave: () => hover(undefined),
            lostpointercapture: () => {
                this.drag = undefined;
            },
            contextmenu: (event) => event.preventDefault(),
            keydown: (event) => this.key(event) && event.preventDefault(),
        }, this.canvas, this.overlay, this.bar, this.unzoom);
        this.element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
        new ResizeObserver(([{ contentRect }]) => {
            this.sizePx = [contentRect.height, contentRect.width];
            this.layOut();
        }).observe(this.element);
    }

    /** @returns {Pair} Screen pixels for each cell. */
    scale() {
        const { field, step } = /** @type {Geometry} */ (this.geometry);
        const fit = Math.min(...pair((axis) => this.sizePx[axis] / (field.span[axis] * step[axis])));
        return pair((axis) => this.zoom * fit * step[axis]);
    }

    /**
     * @param {Pair} place
     * @returns {Pair} Screen pixels from the stage's corner.
     */
    toScreen(place) {
        const { low, span } = /** @type {Geometry} */ (this.geometry).field;
        const scale = this.scale();
        return pair((axis) =>
            this.sizePx[axis] / 2 + (place[axis] - low[axis] - this.middle[axis] * span[axis]) * scale[axis]);
    }

    /**
     * @param {MouseEvent} event
     * @returns {Pair}
     */
    placeOf(event) {
        const box = this.element.getBoundingClientRect();
        const screen = [event.clientY - box.top, event.clientX - box.left];
        const [zero, scale] = [this.toScreen([0, 0]), this.scale()];
        return pair((axis) => (screen[axis] - zero[axis]) / scale[axis]);
    }

    /**
     * Makes part of a layer draggable.
     * @param {SVGElement} element
     * @param {(place: Pair) => Drag} start
     * @returns {SVGElement}
     */
    grip(element, start) {
        this.grips.set(element, start);
        return element;
    }

    /**
     * A small round grip.
     * @param {Pair} place
     * @param {string} name
     * @param {Drag} drag
     * @returns {SVGElement}
     */
    knob(place, name, drag) {
        const [y, x] = this.toScreen(place);
        // The edge of a shape that is larger than the picture must stay within reach.
        const [cy, cx] = this.zoom === 1 ? [y, x].map((at, axis) => clamp(at, 8, this.sizePx[axis] - 8)) : [y, x];
        return this.grip(svg("circle", { class: `knob ${name}`, cx, cy, r: 5 }), () => drag);
    }

    /** @param {PointerEvent} event */
    press(event) {
        if (!this.geometry || event.target === this.unzoom) return;
        const place = this.placeOf(event);
        const grip = event.target && this.grips.get(event.target);
        this.element.setPointerCapture(event.pointerId);
        this.element.focus({ preventScroll: true });
        if (event.button === 0 && !event.shiftKey) {
            this.drag = grip ? grip(place) : undefined;
            for (const layer of this.layers) this.drag = this.drag || (layer.grab && layer.grab(place));
        }
        this.drag = this.drag || { move: (now) => this.panBy(pair((axis) => place[axis] - now[axis])) };
    }

    /** @param {WheelEvent} event */
    wheel(event) {
        // In a notebook the wheel scrolls past, until the picture has been clicked.
        const embedded = this.element.closest(".embedded") && !this.element.matches(":focus");
        if (!this.geometry || (embedded && !event.ctrlKey)) return;
        event.preventDefault();
        const before = this.placeOf(event);
        this.zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)));
        const after = this.placeOf(event);
        this.panBy(pair((axis) => before[axis] - after[axis]));
    }

    /**
     * @param {KeyboardEvent} event
     * @returns {boolean}
     */
    key(event) {
        if (!this.geometry || event.target !== this.element) return false;
        const [arrow, factor] = [ARROWS[event.key], { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 0 }[event.key]];
        const command = event.ctrlKey || event.metaKey;
        if (!command && this.layers.some((layer) => layer.key && layer.key(event))) return true;
        if (arrow) this.panBy(pair((axis) => (40 * arrow[axis]) / this.scale()[axis]));
        else if (factor !== undefined && !command) this.zoomBy(factor);
        else return false;
        return true;
    }

    /** @param {number} factor */
    zoomBy(factor) {
        this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
        this.panBy([0, 0]);
    }

    /** @param {Pair} cells */
    panBy(cells) {
        const { span } = /** @type {Geometry} */ (this.geometry).field;
        const scale = this.scale();
        this.middle = pair((axis) => {
            const margin = Math.min(0.5, this.sizePx[axis] / (2 * scale[axis] * span[axis]));
            return clamp(this.middle[axis] + cells[axis] / span[axis], margin, 1 - margin);
        });
        this.layOut();
        if (this.twin) Object.assign(this.twin, { zoom: this.zoom, middle: this.middle }).layOut();
    }

    /** Places the canvas, the scale bar and the layers, if anything has moved. */
    layOut() {
        const { geometry, canvas } = this;
        const placed = JSON.stringify([geometry, this.sizePx, this.middle, this.zoom, canvas.width, canvas.height,
            this.smoothing]);
        if (!geometry || !this.sizePx[0] || placed === this.placed) return;
        this.placed = placed;
        const scale = this.scale();
        const [top, left] = this.toScreen(pair((axis) => geometry.first[axis] - geometry.pitch[axis] / 2));
        const pixelPx = pair((axis) => (geometry.pitch[axis] * scale[axis]) / (this.smoothing || 1));
        Object.assign(canvas.style, {
            top: `${top}px`,
            left: `${left}px`,
            height: `${canvas.height * pixelPx[0]}px`,
            width: `${canvas.width * pixelPx[1]}px`,
            imageRendering: pixelPx[1] > 2 && !this.smoothing ? "pixelated" : "auto",
        });
        const seenPx = Math.min(this.sizePx[1], geometry.field.span[1] * scale[1]);
        const bar = scaleBar(geometry, Math.max(seenPx / 4, 100) / scale[1]);
        setText(this.bar, bar.label);
        this.bar.style.width = `${bar.cells * scale[1]}px`;
        this.bar.style.left = `${(this.sizePx[1] - seenPx) / 2 + 12}px`;
        this.bar.style.bottom = `${Math.max(0, this.sizePx[0] - geometry.field.span[0] * scale[0]) / 2 + 10}px`;
        setText(this.unzoom, `${format(this.zoom, 2)}× · show all`);
        this.unzoom.hidden = this.zoom === 1;
        canvas.hidden = this.bar.hidden = false;
        this.drawLayers();
    }

    drawLayers() {
        if (!this.geometry || !this.sizePx[0]) return;
        this.overlay.replaceChildren(...this.layers.flatMap((layer) => layer.draw()));
    }
}
