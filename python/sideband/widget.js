/** The viewer in a notebook's cell, over the kernel's own channel. Python puts loader.js in place of its import. */
import { loadModules } from "../../web/loader.js";

/**
 * @typedef {{page: string, event: "joined" | "frames" | "closed", reason: string}} News
 * @typedef {(news: News, buffers: DataView[]) => void} Hearer
 *
 * @typedef {object} Model
 * @property {(name: string) => any} get
 * @property {(event: string, callback: Hearer) => void} on
 * @property {(event: string, callback: Hearer) => void} off
 * @property {(content: object, callbacks?: undefined, buffers?: ArrayBufferLike[]) => void} send
 */

/**
 * @param {Model} model
 * @returns {import("../../web/types.js").Transport}
 */
function kernelTransport(model) {
    const page = crypto.getRandomValues(new Uint32Array(2)).join("-"); // all of a widget's views share the channel
    /** @type {Hearer} */
    let hear;
    return {
        connect(listener) {
            hear = (news, buffers) => {
                if (news.page !== page) return;
                if (news.event === "joined") listener.opened();
                else if (news.event === "closed") listener.closed(news.reason);
                else listener.message(new Uint8Array(buffers[0].buffer, buffers[0].byteOffset, buffers[0].byteLength)
                    .slice().buffer);
            };
            model.on("msg:custom", hear);
            model.send({ page, event: "join" });
        },
        send: (bytes) => model.send({ page, event: "message" }, undefined, [bytes.slice().buffer]),
        close() {
            model.off("msg:custom", hear);
            model.send({ page, event: "leave" });
        },
    };
}

export default {
    /** @param {{model: Model, el: HTMLElement}} view */
    async render({ model, el }) {
        const box = el.appendChild(document.createElement("div")); // Jupyter resets the style of `el` itself
        const resize = () => box.style.setProperty("height", `${model.get("height")}px`);
        resize();
        model.on("change:height", resize);
        box.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes the keys typed in the viewer
        const { mount } = await loadModules(model.get("_modules"), "viewer.js");
        return mount(box, kernelTransport(model)).unmount;
    },
};
