/** Boxes on the phase: each can be fitted alone, or cropped to. */
import { button, iconButton, section } from "./controls.js";
import { clamp, format, html, pair, same, svg } from "./dom.js";
import { formatScore } from "./fit.js";
import { valueOf } from "./optics.js";

/** @typedef {import("./store.js").Store} Store */
/** @typedef {import("./types.js").Pair} Pair */
/** @typedef {import("./types.js").Region} Region */

const MOST_BOXES = 12;
const LEAST_SIDE = 4;

/** @type {(store: Store) => Region[]} */
const boxesOf = (store) => store.state.boxes || [];
/** @type {(region: Region) => string} */
const regionText = (region) => `${region[0]}:${region[1]},${region[2]}:${region[3]}`;

/** @type {(store: Store, index: number, region: Region | undefined) => void} */
function putBox(store, index, region) {
    const boxes = [...boxesOf(store)];
    if (index >= MOST_BOXES) store.complain(`There are ${MOST_BOXES} boxes already. Remove one first.`);
    else if (region) boxes[index] = region;
    else boxes.splice(index, 1);
    if (!same(boxes, boxesOf(store))) store.set("boxes", boxes);
}

/**
 * Stretches a box from a fixed corner. Corners lie between positions.
 * @param {Store} store
 * @param {number} index
 * @param {Pair} corner
 * @returns {import("./stage.js").Drag}
 */
function stretch(store, index, corner) {
    const size = store.state.scan ? store.state.scan.scan : [0, 0];
    return {
        move(place) {
            const [rows, columns] = [0, 1].map((axis) => [corner[axis], place[axis]]
                .map((at) => clamp(Math.round(at + 0.5), 0, size[axis])).sort((a, b) => a - b));
            if (Math.min(rows[1] - rows[0], columns[1] - columns[0]) < LEAST_SIDE) return;
            putBox(store, index, [rows[0], rows[1], columns[0], columns[1]]);
        },
    };
}

/**
 * @param {Store} store
 * @param {import("./stage.js").Stage} stage
 * @param {Region} box
 * @param {number} index
 * @returns {SVGElement[]}
 */
function drawBox(store, stage, box, index) {
    const [first, stop] = [0, 1].map((end) => pair((axis) => box[2 * axis + end] - 0.5));
    const [[y, x], [bottom, right]] = [stage.toScreen(first), stage.toScreen(stop)];
    const d = `M${x} ${y}H${right}V${bottom}H${x}z`;
    const size = store.state.scan ? store.state.scan.scan : [0, 0];
    return [
        svg("path", { class: "halo", d }),
        stage.grip(svg("path", { class: "shape box", d }), (start) => ({
            move(place) {
                const [down, across] = pair((axis) =>
                    clamp(Math.round(place[axis] - start[axis]), -box[2 * axis], size[axis] - box[2 * axis + 1]));
                putBox(store, index, [box[0] + down, box[1] + down, box[2] + across, box[3] + across]);
            },
        })),
        svg("text", { x: x + 6, y: y + 16 }, `${index + 1}`),
        stage.knob(stop, "corner", stretch(store, index, first)),
    ];
}

/**
 * @param {import("./types.js").FitRecord} record
 * @returns {HTMLElement}
 */
function fitTable(record) {
    /** @type {(key: string, axis?: number) => string} */
    const measured = (key, axis) => {
        const sigma = valueOf(record.fit.sigma || {}, { key, axis });
        return format(valueOf(record, { key, axis })) + (sigma ? ` ± ${format(sigma, 2)}` : "");
    };
    const rows = [
        ["C10", `${measured("C10_nm")} nm`],
        ["C12", `${measured("C12_nm")} nm`],
        ["Tilt", record.depth_nm ? `${measured("tilt_mrad", 0)}, ${measured("tilt_mrad", 1)} mrad` : ""],
        ["Agreement", `${formatScore(record.fit.agreement)}${record.fit.trusted ? "" : ", not trusted"}`],
    ];
    return html("dl", {}, ...rows.filter(([, text]) => text)
        .flatMap(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]));
}

/**
 * @param {Store} store
 * @param {Region} box
 * @param {number} index
 * @returns {HTMLElement}
 */
function boxEntry(store, box, index) {
    const { fit, error } = (store.state.regions || []).find(({ region }) => same(region, box)) || {};
    /** @type {(changes: Partial<import("./types.js").Focus>) => void} */
    const change = (changes) => store.state.focus && store.setFocus({ ...store.state.focus, ...changes });
    const bounds = html("input",
        { type: "text", value: regionText(box), "aria-label": `Rows and columns of box ${index + 1}` });
    bounds.addEventListener("change", () => {
        const typed = /^(\d+):(\d+),(\d+):(\d+)$/.exec(bounds.value.replace(/\s/g, ""));
        if (typed) putBox(store, index, /** @type {Region} */ (typed.slice(1).map(Number)));
        else store.complain(`“${bounds.value}” is not a region. Type rows and then columns, as 0:64,32:96.`);
    });
    const notes = error ? [error] : fit ? fit.record.warnings.map(({ message }) => message) : [];
    return html("li", { class: "box-entry" },
        html("div", { class: "buttons" }, html("b", {}, `${index + 1}`), bounds,
            iconButton("close", `Remove box ${index + 1}`, () => putBox(store, index, undefined))),
        fit && fitTable(fit.record),
        html("ul", { class: "warnings" }, ...notes.map((note) => html("li", {}, note))),
        html("div", { class: "buttons" },
            button("Crop", () => change({ region: box })),
            button("Crop and refit", () => {
                change({ region: box });
                store.act("fit");
            }),
            fit && button("Use optics", () => change({ calibration: fit.focus.calibration }))));
}

/**
 * @param {Store} store
 * @param {import("./panel.js").Panel} phase
 * @returns {HTMLElement}
 */
export function regionSection(store, { stage, note }) {
    const addMiddle = () => {
        const [rows, columns] = (store.state.scan ? store.state.scan.scan : [0, 0]).map((side) => Math.round(side / 4));
        putBox(store, boxesOf(store).length, [rows, 3 * rows, columns, 3 * columns]);
    };
    const fitAll = button("Fit boxes", () => store.act("fit-boxes", { boxes: boxesOf(store) }), { disabled: true });
    const list = html("ul", { class: "list", "aria-label": "Boxes" });
    const element = section("Regions", html("p", { class: "hint" }, "Drag on the phase to draw a box."),
        html("div", { class: "buttons" }, button("Add box", addMiddle), fitAll), list);
    const uncrop = button("Cropped · show the full field",
        () => store.state.focus && store.setFocus({ ...store.state.focus, region: null }),
        { class: "chip", hidden: true });
    const shown = () => element.open && !(store.state.focus && store.state.focus.region);
    note.after(uncrop);
    stage.layers.unshift({
        draw: () => (shown() ? boxesOf(store).flatMap((box, index) => drawBox(store, stage, box, index)) : []),
        grab: (place) => (shown() ? stretch(store, boxesOf(store).length, place) : undefined),
    });
    element.addEventListener("toggle", () => {
        stage.drawLayers();
        if (element.open) element.scrollIntoView({ block: "nearest" });
    });
    store.watch(["boxes", "regions"], () => {
        fitAll.disabled = boxesOf(store).length === 0;
        if (!list.firstChild && boxesOf(store).length) element.open = true;
        list.replaceChildren(...boxesOf(store).map((box, index) => boxEntry(store, box, index)));
        stage.drawLayers();
    });
    store.watch(["focus"], () => {
        const hidden = !(store.state.focus && store.state.focus.region);
        if (uncrop.hidden === hidden) return;
        uncrop.hidden = hidden;
        stage.drawLayers();
    });
    return element;
}
