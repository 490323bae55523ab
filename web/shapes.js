/** A point, disk, annulus or rectangle to drag, resize, step with the keys or type. */
import { numberField } from "./controls.js";
import { clamp, html, pair, same, svg } from "./dom.js";
import { ARROWS } from "./stage.js";

/** @typedef {import("./types.js").Pair} Pair */
/** @typedef {import("./types.js").Shape} Shape */

/** @type {(value: number) => number} */
const tenths = (value) => Math.round(10 * value) / 10;

export class ShapeEditor {
    /**
     * @param {import("./panel.js").Panel} panel
     * @param {"detector" | "positions"} setting
     */
    constructor(panel, setting) {
        this.store = panel.store;
        this.stage = panel.stage;
        this.setting = setting;
        /** @type {{label: HTMLElement, kinds: string[], show: (shape: Shape) => void}[]} */
        this.fields = [];
        this.addFields();
        this.element = html("div", { class: "fields" }, ...this.fields.map((field) => field.label));
        this.stage.layers.unshift(this);
        this.store.watch([setting], () => {
            for (const field of this.fields) {
                field.label.hidden = !field.kinds.includes(this.shape().kind);
                field.show(this.shape());
            }
            this.stage.drawLayers();
        });
    }

    /** @returns {Shape} */
    shape() {
        return this.store.state[this.setting] ||
            { kind: "all", center: [0, 0], radius: 1, inner_radius: 0, half_size: [1, 1] };
    }

    /**
     * Keeps the centre on the picture, a point on a pixel and an annulus open.
     * @param {Partial<Shape>} changes
     */
    change(changes) {
        if (!this.stage.geometry) return;
        const size = this.stage.geometry.field.span;
        const shape = { ...this.shape(), ...changes };
        const { center, half_size: half } = shape;
        shape.center = pair((axis) =>
            clamp(shape.kind === "point" ? Math.round(center[axis]) : center[axis], 0, size[axis] - 1));
        shape.radius = clamp(shape.radius, 1, Math.hypot(...size));
        shape.half_size = pair((axis) => clamp(half[axis], 0.5, size[axis]));
        if (shape.kind === "annulus") shape.inner_radius = clamp(shape.inner_radius, 0, shape.radius - 1);
        if (!same(shape, this.shape())) this.store.set(this.setting, shape);
    }

    addFields() {
        /**
         * @param {string} name
         * @param {string[]} kinds
         * @param {(shape: Shape) => number} get
         * @param {(value: number) => Partial<Shape>} put
         */
        const add = (name, kinds, get, put) => {
            const field = numberField(this.store, name, (value) => this.change(put(value)));
            const label = html("label", { hidden: true }, name, field.element);
            this.fields.push({ label, kinds, show: (shape) => field.show(Math.round(100 * get(shape)) / 100) });
        };
        /** @type {(old: Pair, axis: number, value: number) => Pair} */
        const replace = (old, axis, value) => pair((i) => (i === axis ? value : old[i]));
        ["Row", "Column"].forEach((name, axis) => add(name, ["point", "disk", "annulus", "rectangle"],
            (shape) => shape.center[axis], (value) => ({ center: replace(this.shape().center, axis, value) })));
        add("Inner", ["annulus"], (shape) => shape.inner_radius, (value) => ({ inner_radius: value }));
        add("Radius", ["disk", "annulus"], (shape) => shape.radius, (radius) => ({ radius }));
        ["Height", "Width"].forEach((name, axis) => add(name, ["rectangle"], (shape) => 2 * shape.half_size[axis],
            (value) => ({ half_size: replace(this.shape().half_size, axis, value / 2) })));
    }

    /**
     * @param {Pair} start
     * @returns {import("./stage.js").Drag}
     */
    carry(start) {
        const { center } = this.shape();
        return {
            move: (place) => this.change({ center: pair((axis) => tenths(center[axis] + place[axis] - start[axis])) }),
        };
    }

    /**
     * A press beside the shape brings it there.
     * @param {Pair} place
     * @returns {import("./stage.js").Drag}
     */
    grab(place) {
        const { kind } = this.shape();
        this.change({ kind: kind === "all" ? "point" : kind, center: pair((axis) => tenths(place[axis])) });
        return this.carry(this.shape().center);
    }

    /**
     * @param {KeyboardEvent} event
     * @returns {boolean}
     */
    key(event) {
        const { kind, center, radius, half_size: half } = this.shape();
        const [arrow, growth] = [ARROWS[event.key], { "[": -1, "]": 1 }[event.key]];
        const stride = event.shiftKey ? 10 : 1;
        if (arrow) {
            const moved = pair((axis) => center[axis] + stride * arrow[axis]);
            this.change({ kind: kind === "all" ? "point" : kind, center: moved });
        } else if (growth) {
            this.change({ radius: radius + growth, half_size: pair((axis) => half[axis] + growth) });
        }
        return Boolean(arrow || growth);
    }

    /** @returns {SVGElement[]} */
    draw() {
        const { kind, center, radius, inner_radius: inner, half_size: half } = this.shape();
        if (kind === "all") return [];
        const [y, x] = this.stage.toScreen(center);
        const [down, across] = this.stage.scale();
        /** @type {(r: number) => string} */
        const ring = (r) => `M${x - r * across} ${y}${[2, -2].map((span) =>
            `a${r * across} ${r * down} 0 1 0 ${span * r * across} 0`).join("")}z`;
        /** @type {(h: number, w: number) => string} */
        const box = (h, w) => `M${x - w} ${y - h}h${2 * w}v${2 * h}h${-2 * w}z`;
        const d = {
            point: box(Math.max(down / 2, 3), Math.max(across / 2, 3)) +
                `M${x - 14} ${y}h8m12 0h8M${x} ${y - 14}v8m0 12v8`,
            disk: ring(radius),
            annulus: ring(radius) + ring(inner),
            rectangle: box(half[0] * down, half[1] * across),
        }[kind];
        const body = this.stage.grip(svg("path", { class: `shape ${kind}`, d }), (place) => this.carry(place));
        const hole = this.stage.grip(svg("path", { class: "reach", d }), (place) => this.carry(place));
        return [hole, svg("path", { class: "halo", d }), body, ...this.knobs()];
    }

    /** @returns {SVGElement[]} */
    knobs() {
        const { kind, center, half_size: half } = this.shape();
        /** @type {(place: Pair) => Pair} */
        const away = (place) => pair((axis) => Math.abs(place[axis] - center[axis]));
        /** @type {(name: "radius" | "inner_radius", toward: Pair) => SVGElement} */
        const rim = (name, toward) => this.stage.knob(
            pair((axis) => center[axis] + toward[axis] * this.shape()[name] * Math.SQRT1_2), name,
            { move: (place) => this.change({ [name]: tenths(Math.hypot(...away(place))) }) });
        if (kind === "disk") return [rim("radius", [1, 1])];
        if (kind === "annulus") return [rim("radius", [1, 1]), rim("inner_radius", [-1, 1])];
        if (kind === "point") return [];
        return [this.stage.knob(pair((axis) => center[axis] + half[axis]), "corner",
            { move: (place) => this.change({ half_size: pair((axis) => tenths(away(place)[axis])) }) })];
    }
}
