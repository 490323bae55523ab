/** The page that `sideband live` serves: the queue's, with the scan that is arriving and the optics in large. */
import { startDashboard } from "./dashboard.js";
import { ask, clock, liveAddress } from "./dashboard-api.js";
import { knobReadouts } from "./dashboard-knobs.js";
import { LIVE_CSS } from "./dashboard-style.js";
import { TRENDS } from "./dashboard-trends.js";
import { html, pair, setText } from "./dom.js";
import { plainGeometry } from "./panel.js";
import { Stage } from "./stage.js";

/** @typedef {import("./dashboard-api.js").Stream} Stream */
/** @typedef {import("./dashboard-api.js").Preview} Preview */

/**
 * A picture that is fetched again whenever its version changes, one request at a time.
 * @param {string} name As the API has it.
 * @param {string} label
 */
function livePanel(name, label) {
    const stage = new Stage(label, () => {});
    const [heading, note] = [html("h2", {}, label), html("span", { class: "note" })];
    let [asked, loading] = ["", false];

    /**
     * @param {string} version
     * @param {Preview} [preview] The scan that the picture's rows are the first of.
     */
    function show(version, preview) {
        if (loading || version === asked) return;
        [asked, loading] = [version, true];
        const image = html("img", { src: liveAddress(name, version) });
        image.decode().then(() => draw(image, preview), () => {}).finally(() => (loading = false));
    }

    /**
     * @param {HTMLImageElement} image
     * @param {Preview} [preview]
     */
    function draw(image, preview) {
        const [height, width] = preview ? preview.scan : [image.height, image.width];
        Object.assign(stage.canvas, { width, height });
        /** @type {CanvasRenderingContext2D} */ (stage.canvas.getContext("2d")).drawImage(image, 0, 0);
        const step = pair((axis) => (preview && preview.step_A[axis]) || 1);
        stage.geometry = plainGeometry([height, width], step, "Å");
        stage.layOut();
    }

    const element = html("section", { class: `panel live-${name}` }, html("header", {}, heading, note), stage.element);
    return { element, heading, note, show };
}

const phase = livePanel("phase", "Growing phase");
const darkField = livePanel("dark_field", "Dark field");
const pattern = livePanel("pattern", "Latest pattern");
const knobs = knobReadouts();
const flow = html("span", { class: "facts" });
const unkept = html("span", { class: "chip", hidden: true }, "Frames are not kept");
const notices = html("ul", { class: "notices", "aria-label": "Notices" });
/** @type {Set<string>} The scans whose preview is over. */
let ended = new Set();
/** @type {Stream} */
let stream;
let noticesShown = 0;

/** @type {(count: number) => string} */
const whole = (count) => Math.round(count).toLocaleString();

/** @param {Preview} preview */
function showPreview(preview) {
    const { name, scan, revision } = preview;
    if (preview.dark_field_rows) darkField.show(`${name}-${preview.dark_field_rows}`, preview);
    setText(darkField.note, name);
    if (phase.element.hidden) return;
    phase.show(`${revision}`, preview);
    setText(phase.heading, name);
    setText(phase.note, `preview: ${preview.phase_rows} of ${scan[0]} rows${preview.trusted ? "" : ", not trusted"}`);
}

async function refresh() {
    stream = /** @type {Stream} */ (await ask("live"));
    const { newest, preview } = stream;
    const arriving = newest && !newest.ended && `${newest.name}: ${whole(newest.frames)} of ${whole(newest.planned)}`;
    const rate = stream.frames_per_s && `${whole(stream.frames_per_s)} frames/s`;
    setText(flow, stream.connected ? [rate, arriving].filter(Boolean).join(" · ") || "Waiting for frames" : "");
    unkept.hidden = stream.keeps_frames;
    phase.element.hidden = !preview || !preview.phase_rows || ended.has(preview.name);
    if (preview) showPreview(preview);
    if (newest) pattern.show(`${newest.name}-${newest.frames}`);
    const [latest] = stream.notices.slice(-1);
    if (!latest || latest.number === noticesShown) return;
    noticesShown = latest.number;
    notices.replaceChildren(...stream.notices.reverse()
        .map((notice) => html("li", {}, html("small", {}, clock(notice.time_s)), " ", notice.text)));
}

phase.element.hidden = true;
startDashboard({
    pollMs: 100,
    trends: TRENDS.slice(0, 2),
    mostPlotted: 200,
    heading: () => ({
        title: `Listening to ${stream.address}`,
        problem: stream.problem || (stream.connected ? "" : "The detector is not connected; sideband keeps trying."),
    }),
    refresh,
    showScans(scans) {
        ended = new Set(scans.filter(({ state }) => state === "done" || state === "failed").map(({ name }) => name));
        knobs.show(scans);
    },
    status: html("span", { class: "flow" }, flow, unkept),
    panels: [knobs.element, phase.element, darkField.element, pattern.element],
    aside: [html("h2", {}, "Notices"), notices],
    css: LIVE_CSS,
});
