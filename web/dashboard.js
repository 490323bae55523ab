/** The page of a queue, which `watch` and `live` share. It keeps asking the HTTP API for what has changed. */
import { address, ask } from "./dashboard-api.js";
import { resultView } from "./dashboard-result.js";
import { settingsForm } from "./dashboard-settings.js";
import { DASHBOARD_CSS } from "./dashboard-style.js";
import { trendPlot } from "./dashboard-trends.js";
import { html, setText } from "./dom.js";
import { styledRoot } from "./style.js";

/** @typedef {import("./dashboard-api.js").Scan} Scan */
/** @typedef {import("./dashboard-api.js").Done} Done */
/** @typedef {import("./dashboard-api.js").State} State */
/**
 * @typedef {object} Board What a command adds to the page.
 * @property {number} pollMs
 * @property {(state: State) => {title: string, problem?: string}} heading
 * @property {import("./dashboard-trends.js").Trend[]} trends
 * @property {number} [mostPlotted] Of the newest scans.
 * @property {() => Promise<void>} [refresh] Is called with each poll.
 * @property {(scans: Scan[]) => void} [showScans] Gets them newest first, when any has changed.
 * @property {HTMLElement} [status] For the top bar.
 * @property {HTMLElement[]} [panels]
 * @property {HTMLElement[]} [aside]
 * @property {string} [css]
 */

const MOST_LISTED = 500;
const QUEUE_ORDER = ["running", "queued", "waiting", "failed"];

/** @type {Map<number, Scan>} */
const scans = new Map();
/** @type {WeakMap<Scan, HTMLElement>} So that a thumbnail loads once. */
const cards = new WeakMap();

const title = html("h1");
const facts = html("span", { class: "facts" });
const stage = html("span");
const progress = html("progress", { hidden: true });
const problem = html("p", { class: "problem", role: "alert", hidden: true });
const queue = html("ul", { class: "queue", "aria-label": "Queue" });
const gallery = html("div", { class: "gallery", role: "group", "aria-label": "Gallery" });
const settings = settingsForm();
const result = resultView(openViewer);
/** @type {ReturnType<trendPlot>[]} */
let plots = [];
let complaint = "";

/** @type {(a: Scan, b: Scan) => number} */
const newestFirst = (a, b) => b.arrived_s - a.arrived_s;

/** @returns {Done[]} */
function finished() {
    return /** @type {Done[]} */ ([...scans.values()].filter((scan) => scan.calibration).sort(newestFirst));
}

/** @param {Scan} scan */
async function openViewer(scan) {
    const tab = window.open("", "sideband-viewer"); // now, while the click still counts
    try {
        await ask(`scans/${scan.id}/view`, {});
        if (tab) tab.location.replace(`${location.origin}/view${location.search}`);
    } catch (error) {
        if (tab && tab.location.href === "about:blank") tab.close();
        const text = complaint = `${scan.name} cannot be opened: ${/** @type {Error} */ (error).message}`;
        setTimeout(() => (complaint = complaint === text ? "" : complaint), 10000);
    }
}

/** @type {(scan: Done) => HTMLElement} */
function card(scan) {
    const look = () => result.show(scan);
    const lookAway = () => result.show(finished()[0]);
    const element = cards.get(scan) || html("button", {
        type: "button",
        class: scan.calibration.fit.trusted ? "card" : "card untrusted",
        title: `${scan.name}: open in the viewer`,
        click: () => openViewer(scan),
        pointerenter: look,
        focus: look,
        pointerleave: lookAway,
        blur: lookAway,
    }, html("img", { loading: "lazy", alt: "", src: address(scan, "thumbnail.png") }),
    html("span", {}, html("bdi", { dir: "ltr" }, scan.name)));
    cards.set(scan, element);
    return element;
}

/** @type {(scan: Scan, folder: string) => HTMLElement} */
const queueRow = (scan, folder) => html("li", { class: scan.state, title: scan.path },
    html("div", {}, html("b", {}, scan.name), html("span", { class: "chip" }, scan.state)),
    scan.reason && html("small", {}, scan.reason.replace(new RegExp(`(/\\S*/)?${escaped(folder)}/`, "g"), "")));

/** @type {(text: string) => string} */
const escaped = (text) => text.replace(/\/+$/, "").replace(/[^\w/]/g, "\\$&");

/**
 * @param {Board} board
 * @param {State} state
 */
function showScans(board, state) {
    const done = finished();
    const open = [...scans.values()].filter((scan) => QUEUE_ORDER.includes(scan.state))
        .sort((a, b) => QUEUE_ORDER.indexOf(a.state) - QUEUE_ORDER.indexOf(b.state) || newestFirst(a, b));
    const counts = QUEUE_ORDER.slice(1).map((name) => [open.filter((scan) => scan.state === name).length, name]);
    setText(facts, [[done.length, "done"], ...counts.filter(([count]) => count)].map((n) => n.join(" ")).join(" · "));
    queue.replaceChildren(...open.slice(0, MOST_LISTED).map((scan) => queueRow(scan, state.folder || state.output)));
    gallery.replaceChildren(...done.slice(0, MOST_LISTED).map(card));
    for (const plot of plots) plot.show(done.slice(0, board.mostPlotted));
    if (board.showScans) board.showScans([...scans.values()].sort(newestFirst));
    result.show(done[0]);
}

/** @param {string} text */
function showProblem(text) {
    setText(problem, text);
    problem.hidden = !text;
}

/**
 * @param {Board} board
 * @param {number} since
 */
async function poll(board, since) {
    const [state] = await Promise.all([ask(`scans?since=${since}`), board.refresh && board.refresh()])
        .then((answers) => /** @type {State[]} */ (answers), () => []);
    setTimeout(() => poll(board, state ? state.revision : since), state ? board.pollMs : 1000);
    if (!state) {
        showProblem("The connection to sideband is lost. If it was started again, open its new address.");
        return;
    }
    for (const scan of state.scans) scans.set(scan.id, scan);
    if (state.scans.length || !facts.textContent) showScans(board, state);
    const heading = board.heading(state);
    document.title = `${heading.title} – sideband`;
    setText(title, heading.title);
    setText(stage, state.stage);
    Object.assign(progress, { hidden: !state.stage, value: state.fraction });
    showProblem(heading.problem || state.problem || complaint);
    settings.show(state.options);
}

/** @param {Board} board */
export function startDashboard(board) {
    plots = board.trends.map((trend) => trendPlot(trend, (scan) => result.show(scan || finished()[0])));
    document.body.style.cssText = "margin: 0; height: 100vh";
    document.body.append(styledRoot(html("div", { class: "app" },
        html("header", { class: "top" },
            title, facts, board.status, html("div", { class: "status" }, html("div", {}, stage, progress))),
        problem,
        html("main", { class: "board" },
            result.phase, result.fft, result.optics, ...(board.panels || []),
            html("section", { class: "panel trends" }, ...plots.map((plot) => plot.element)),
            html("section", { class: "panel strip" }, gallery),
            html("aside", {}, html("h2", {}, "Queue"), queue, ...(board.aside || []), settings.element))),
    DASHBOARD_CSS + (board.css || "")));
    poll(board, 0);
}
