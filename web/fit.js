/** The Fit button, the scores of what is shown, and the last fit's verdict and warnings. */
import { button } from "./controls.js";
import { format, html, same, setText } from "./dom.js";

/** @type {(score: number | null | undefined) => string} */
export const formatScore = (score) => (typeof score === "number" ? format(score) : "–");

/**
 * @param {import("./store.js").Store} store
 * @returns {HTMLElement[]}
 */
export function fitCard(store) {
    const busy = () => Boolean(store.state.status && store.state.status.task);
    const fit = button("Fit", () => store.act(busy() ? "cancel" : "fit"), { class: "primary" });
    const [agreement, loss] = ["Agreement", "Loss"].map((name) => html("output", { "aria-label": name }, "–"));
    const scores = html("div", { class: "scores" },
        html("div", { title: "The share of the signal that these optics explain. Higher is better." },
            "Agreement", agreement),
        html("div", { title: "The variance of the phase over detector pixels. Lower is better." }, "Loss", loss));
    const verdict = html("p", { class: "verdict" }, "Not fitted yet. Start with Fit.");
    const warnings = html("ul", { class: "warnings", "aria-label": "Warnings" });

    store.watch(["status", "focus"], () => {
        const { focus } = store.state;
        setText(fit, busy() ? "Cancel" : focus && focus.region ? "Refit crop" : "Fit");
    });
    store.watch(["scores", "focus"], () => {
        const { scores: latest, focus } = store.state;
        const current = latest && same(latest.of, focus) ? latest : undefined;
        setText(agreement, formatScore(current && current.agreement));
        setText(loss, formatScore(current && current.loss));
    });
    store.watch(["fit", "focus"], () => {
        const { fit: last, focus } = store.state;
        if (!last || !focus) return;
        const { trusted, agreement: reached } = last.record.fit;
        const current = same([last.focus.calibration, last.focus.region], [focus.calibration, focus.region]);
        const judged = trusted ? "The fit is trusted." : "The fit is not trusted.";
        setText(verdict, current ? judged : `Changed since the fit (${formatScore(reached)}).`);
        verdict.className = `verdict ${current ? (trusted ? "good" : "bad") : ""}`;
    });
    store.watch(["fit"], () => warnings.replaceChildren(
        ...(store.state.fit ? store.state.fit.record.warnings : []).map(({ message }) => html("li", {}, message))));
    return [html("div", { class: "fit-row" }, fit, scores), html("div", { class: "fit" }, verdict, warnings)];
}
