/** A line over a picture, and the plot of the values under it. */
import { iconButton, press } from "./controls.js";
import { clamp, format, html, pair, setText, svg } from "./dom.js";
import { ARROWS } from "./stage.js";

/** @typedef {import("./types.js").Pair} Pair */

/**
 * @param {import("./panel.js").Panel} panel
 * @returns {HTMLElement} The button that shows and hides it.
 */
export function addProfile(panel) {
    const { store, stage, plan: { name } } = panel;
    const ownLine = () => (store.state.line && store.state.line.on === name ? store.state.line : undefined);
    const curve = svg("polyline");
    const [range, length] = [html("span"), html("span")];
    const plot = html("div", { class: "profile", hidden: true }, html("div", {}, range, length),
        svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, curve));
    const toggle = iconButton("profile", "Line profile",
        () => store.set("line", ownLine() ? null : { on: name, from: [0.5, 0.15], to: [0.5, 0.85] }));

    /** @returns {{low: Pair, span: Pair}} The picture's edges. */
    function edges() {
        const { first, pitch } = /** @type {import("./stage.js").Geometry} */ (stage.geometry);
        const size = [stage.canvas.height, stage.canvas.width].map((side) => side / (stage.smoothing || 1));
        return { low: pair((axis) => first[axis] - pitch[axis] / 2), span: pair((axis) => size[axis] * pitch[axis]) };
    }

    /** @type {(ends: ("from" | "to")[], by: Pair) => void} */
    const shift = (ends, by) => {
        const line = ownLine();
        if (!line) return;
        const moved = { ...line };
        const { span } = edges();
        for (const end of ends) moved[end] = pair((axis) => clamp(line[end][axis] + by[axis] / span[axis], 0, 1));
        store.set("line", moved);
    };

    /** @type {(ends: ("from" | "to")[], last: Pair) => import("./stage.js").Drag} */
    const dragging = (ends, last) => ({
        move(place) {
            shift(ends, pair((axis) => place[axis] - last[axis]));
            last = place;
        },
    });

    function draw() {
        const line = ownLine();
        if (!line) return [];
        const { low, span } = edges();
        const [from, to] = [line.from, line.to].map((end) => pair((axis) => low[axis] + end[axis] * span[axis]));
        const [[y1, x1], [y2, x2]] = [stage.toScreen(from), stage.toScreen(to)];
        const { step, unit } = /** @type {import("./stage.js").Geometry} */ (stage.geometry);
        setText(length, `${format(Math.hypot(...pair((axis) => (to[axis] - from[axis]) * step[axis])))} ${unit} long`);
        return [
            svg("line", { class: "ruler", x1, y1, x2, y2 }),
            stage.grip(svg("line", { class: "reach", x1, y1, x2, y2 }), (place) => dragging(["from", "to"], place)),
            stage.knob(from, "from", dragging(["from"], from)),
            stage.knob(to, "to", dragging(["to"], to)),
        ];
    }

    toggle.addEventListener("keydown", (event) => {
        const arrow = ARROWS[event.key];
        if (!arrow || !stage.geometry) return;
        event.preventDefault();
        shift(event.shiftKey ? ["to"] : ["from", "to"], arrow);
    });
    store.watch(["line"], () => {
        press(toggle, Boolean(ownLine()));
        plot.hidden = !ownLine();
        stage.drawLayers();
    });
    store.watch(["profile"], () => {
        const { profile } = store.state;
        if (!profile || profile.on !== name) return;
        const values = [...profile.payload].map((value) => value || 0);
        const [least, most] = [Math.min(...values), Math.max(...values)];
        setText(range, `${format(least, 5)} to ${format(most, 5)}`);
        curve.setAttribute("points",
            values.map((value, i) => `${i / (values.length - 1)},${(most - value) / (most - least || 1)}`).join(" "));
    });
    stage.layers.push({ draw });
    stage.element.append(plot);
    return toggle;
}
