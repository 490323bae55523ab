/** The whole viewer, in a shadow root of its own. */
import { button, iconButton, menu, segments } from "./controls.js";
import { depthView } from "./depth.js";
import { download, html, setText } from "./dom.js";
import { exploreView } from "./explore.js";
import { focusView } from "./focus.js";
import { stepHistory } from "./history.js";
import { fileName } from "./panel.js";
import { Store } from "./store.js";
import { styledRoot } from "./style.js";

const MOST_CALIBRATION_BYTES = 128 << 10;
const NOTICE_MS = 10000;

/**
 * @param {Store} store
 * @returns {HTMLElement}
 */
function statusLine(store) {
    const [label, bar] = [html("span"), html("progress", { max: 1, "aria-label": "Progress" })];
    const cancel = button("Cancel", () => store.act("cancel"), { class: "quiet" });
    const line = html("div", { hidden: true }, label, bar, cancel);
    store.watch(["status"], () => {
        const { status } = store.state;
        line.hidden = !status;
        if (!status) return;
        setText(label, status.task && status.stage ? `${status.label}: ${status.stage}` : status.label);
        bar.value = status.fraction || 0;
        cancel.hidden = !status.task;
    });
    return html("div", { class: "status" }, line);
}

/**
 * @param {Store} store
 * @returns {HTMLElement[]}
 */
function fileButtons(store) {
    const chooser = html("input", { type: "file", accept: ".json,application/json", hidden: true });
    chooser.addEventListener("change", async () => {
        const [file] = chooser.files || [];
        chooser.value = "";
        if (!file) return;
        if (file.size > MOST_CALIBRATION_BYTES) store.complain(`${file.name} is too large for a calibration.`);
        else store.act("load-calibration", {}, new Uint8Array(await file.arrayBuffer()));
    });
    store.watch(["file"], () => {
        const { file } = store.state;
        if (file) download(new Blob([file.payload]), fileName(store, file.name));
    });
    return [chooser, button("Load calibration", () => chooser.click(), { class: "quiet" }), menu("Save", "Save", [
        ["Whole result", () => store.act("save-result")],
        ["Calibration only", () => store.act("save-calibration")],
    ])];
}

/**
 * What is wrong now, and the last thing that there was to say.
 * @param {Store} store
 * @returns {HTMLElement}
 */
function messages(store) {
    const element = html("div", { class: "messages", role: "alert" });
    /** @type {(name: "problem" | "notice", text: string, error: boolean) => HTMLElement} */
    const line = (name, text, error) => html("p", { class: error ? "error" : "done" }, html("span", {}, text),
        iconButton("close", "Dismiss", () => store.tell(name, null)));
    store.watch(["offline", "problem", "notice"], () => {
        const { offline, problem, notice } = store.state;
        element.replaceChildren();
        if (offline) element.append(html("p", { class: "error" }, offline));
        if (problem) element.append(line("problem", problem, true));
        if (!notice) return;
        if (!notice.error) setTimeout(() => store.state.notice === notice && store.tell("notice", null), NOTICE_MS);
        element.append(line("notice", notice.message, notice.error));
    });
    return element;
}

/**
 * @param {Store} store
 * @param {KeyboardEvent} event
 */
function shortcut(store, event) {
    const typing = event.target instanceof HTMLInputElement && event.target.type === "text";
    if (event.key === "Escape") store.tell("notice", null);
    if (typing || store.state.tab !== "focus" || !(event.ctrlKey || event.metaKey) || !/^z$/i.test(event.key)) return;
    event.preventDefault();
    stepHistory(store, event.shiftKey ? 1 : -1);
}

/**
 * Fills an element, which sets the viewer's height, and connects.
 * @param {HTMLElement} element
 * @param {import("./types.js").Transport} transport
 * @returns {{store: Store, unmount: () => void}}
 */
export function mount(element, transport) {
    const store = new Store(transport);
    const views = { explore: exploreView(store), focus: focusView(store), depth: depthView(store) };
    const tabs = segments("View", [["explore", "Explore"], ["focus", "Focus"], ["depth", "Depth"]],
        (tab) => store.set("tab", tab));
    const [title, facts] = [html("h1", {}, "sideband"), html("span", { class: "facts" })];
    const app = html("div", {
        class: element === document.body ? "app" : "app embedded",
        tabindex: -1,
        keydown: (event) => shortcut(store, event),
    }, html("header", { class: "top" }, tabs.element, title, facts, statusLine(store), ...fileButtons(store)),
    views.explore, views.focus, views.depth, messages(store));
    store.watch(["scan"], () => {
        const { scan } = store.state;
        if (!scan) return;
        setText(title, scan.title);
        setText(facts, `${scan.scan.join(" × ")} positions, ${scan.detector.join(" × ")} pixels, ${scan.dtype}`);
    });
    store.watch(["tab"], () => {
        const tab = store.state.tab || "explore";
        tabs.show(tab);
        for (const [name, view] of Object.entries(views)) view.hidden = name !== tab;
    });
    store.tell("tab", "explore");
    const host = styledRoot(app);
    element.append(host);
    store.connect();
    return {
        store,
        unmount() {
            transport.close();
            host.remove();
        },
    };
}
