/** A titled picture with its contrast, the value under the cursor, a line profile and downloads. */
import { Contrast } from "./contrast.js";
import { icon, menu } from "./controls.js";
import { download, format, html, pair, setText } from "./dom.js";
import { Painter, limitsOf, pixelsOf } from "./paint.js";
import { addProfile } from "./profile.js";
import { Stage, scaleBar } from "./stage.js";

/** @typedef {import("./types.js").Pair} Pair */
/** @typedef {import("./types.js").Picture} Picture */
/** @typedef {import("./stage.js").Geometry} Geometry */
/**
 * @typedef {object} Plan
 * @property {string} name The viewer's name for the picture.
 * @property {string} title
 * @property {string} [label] For screen readers, if another panel has the same title.
 * @property {import("./types.js").Look} look Until the user chooses another.
 * @property {[number, number]} [limits] Fixed values for the ends of the colour map.
 * @property {boolean} [plain] Too small for controls.
 * @property {(place: Pair, geometry: Geometry) => string} where Names a place for the cursor's readout.
 */

/**
 * The geometry of a picture whose pixels are the grid's cells.
 * @param {Pair} size
 * @param {Pair} step
 * @param {string} unit
 * @param {Pair} first
 * @returns {Geometry}
 */
export function plainGeometry(size, step, unit, first = [0, 0]) {
    return { first, pitch: [1, 1], field: { low: pair((axis) => first[axis] - 0.5), span: size }, step, unit };
}

/** @type {(picture: Pick<Picture, "size" | "step">, unit: string) => Geometry} With zero in the middle. */
export const centred = ({ size, step }, unit) =>
    plainGeometry(size, step, unit, pair((axis) => -Math.floor(size[axis] / 2)));

/**
 * @param {string} name
 * @returns {Plan} That of a Fourier transform, whose readout gives the spacing.
 */
export function fftPlan(name) {
    return {
        name,
        title: "FFT",
        look: { log: true, map: "Inferno", low: 60, high: 100 },
        where: ([row, column], { step, unit }) =>
            `${format(1 / Math.hypot(row * step[0], column * step[1]), 3)} ${unit.replace("⁻¹", "")}`,
    };
}

/** @type {(store: import("./store.js").Store, name: string) => string} */
export const fileName = ({ state: { scan } }, name) => `${scan ? scan.title.replace(/\.[^.]*$/, "") : "scan"}_${name}`;

export class Panel {
    /**
     * @param {import("./store.js").Store} store
     * @param {Plan} plan
     */
    constructor(store, plan) {
        this.store = store;
        this.plan = plan;
        /** @type {Picture | undefined} */
        this.picture = undefined;
        /** @type {Pair | undefined} */
        this.cursor = undefined;
        this.look = plan.look;
        this.stage = new Stage(plan.label || plan.title, (place) => {
            this.cursor = place;
            this.readOut();
        });
        this.painter = new Painter(this.stage.canvas);
        this.contrast = new Contrast(plan.look,
            (look) => store.set("display", { ...store.state.display, [plan.name]: look }));
        this.note = html("span", { class: "note" });
        this.readout = html("span", { class: "readout" });
        this.header = html("header", {}, html("h2", {}, plan.title), this.note, this.readout);
        this.element = html("section",
            { class: `panel ${plan.name}`, "aria-label": `${plan.label || plan.title} panel` },
            this.header, this.stage.element, !plan.plain && this.makeFooter());
        store.watch(["display"], () => this.chosenLook() !== this.look && this.paint());
    }

    /** @returns {HTMLElement} */
    makeFooter() {
        return html("footer", {}, ...this.contrast.elements, addProfile(this),
            menu(icon("download"), "Download", [
                ["TIFF of the values", () => this.store.act("download", { picture: this.plan.name })],
                ["PNG as shown", () => this.downloadPng()],
            ]));
    }

    /** @returns {import("./types.js").Look} */
    chosenLook() {
        return (this.store.state.display || {})[this.plan.name] || this.plan.look;
    }

    /**
     * @param {Picture} picture
     * @param {Geometry} geometry
     */
    show(picture, geometry) {
        const fresh = picture !== this.picture;
        this.picture = picture;
        this.stage.geometry = geometry;
        if (fresh) this.paint();
        this.stage.layOut();
        this.readOut();
    }

    paint() {
        if (!this.picture) return;
        this.look = this.chosenLook();
        const limits = this.plan.limits || limitsOf(this.picture, this.look);
        this.stage.smoothing = this.painter.paint(this.picture, this.look, limits);
        this.stage.layOut();
        if (!this.plan.plain) this.contrast.show(this.picture, this.look);
    }

    readOut() {
        const { picture, cursor, stage: { geometry } } = this;
        let text = "";
        if (picture && geometry && cursor) {
            const pixel = pair((axis) => Math.round((cursor[axis] - geometry.first[axis]) / geometry.pitch[axis]));
            const inside = pixel.every((index, axis) => index >= 0 && index < picture.size[axis]);
            const value = inside ? pixelsOf(picture)[pixel[0] * picture.size[1] + pixel[1]] : NaN;
            const place = pair((axis) => geometry.first[axis] + pixel[axis] * geometry.pitch[axis]);
            const where = this.plan.where(place, geometry);
            if (!Number.isNaN(value)) text = where ? `${where}: ${format(value, 5)}` : format(value, 3);
        }
        setText(this.readout, text);
    }

    /** The whole picture in its colours, with square pixels and a scale bar. */
    downloadPng() {
        const { picture, stage: { geometry } } = this;
        if (!picture || !geometry || picture.preview) {
            this.store.complain("The exact image has not come yet. Download it in a moment.");
            return;
        }
        const pixel = pair((axis) => geometry.pitch[axis] * geometry.step[axis]);
        const enlarge = Math.ceil(768 / Math.max(...picture.size)) / Math.min(...pixel);
        const [height, width] = pair((axis) => Math.round(picture.size[axis] * pixel[axis] * enlarge));
        const canvas = html("canvas", { width, height });
        const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
        context.imageSmoothingEnabled = this.stage.smoothing > 0;
        context.drawImage(this.stage.canvas, 0, 0, width, height);
        const cellPx = geometry.step[1] * enlarge;
        const bar = scaleBar(geometry, width / 4 / cellPx);
        const em = Math.round(Math.max(width, height) / 36);
        Object.assign(context, { fillStyle: "#fff", shadowColor: "#000", shadowBlur: em / 3 });
        context.font = `${em}px sans-serif`;
        context.fillText(bar.label, em, height - 1.6 * em);
        context.fillRect(em, height - em, bar.cells * cellPx, -em / 4);
        canvas.toBlob((blob) => blob && download(blob, fileName(this.store, `${this.plan.name}.png`)));
    }
}
