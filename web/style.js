/** The look. It is a module, so that a notebook loads it like the rest. */

const THUMB = "width: 14px; height: 14px; border: 0; border-radius: 7px; background: var(--accent);";
const CSS = `
:host { display: block; height: 100%; container-type: inline-size; }
* { box-sizing: border-box; }
[hidden] { display: none !important; }
[inert] { opacity: .45; }
.app {
    --page: #f3f4f6; --card: #fff; --well: #eceef1; --line: #d9dde3; --text: #1c222b; --soft: #5d6877;
    --accent: #1668d4; --tint: #e1ecfc; --good: #17753f; --bad: #b3261e; --warn: #7a4d00; --warn-tint: #fdf1d6;
    --mark: #4fe0ff;
    color-scheme: light dark; position: relative; display: flex; flex-direction: column; height: 100%;
    min-height: 480px;
    background: var(--page); color: var(--text); outline: none; font-variant-numeric: tabular-nums;
    font: 13px/1.35 system-ui, "Segoe UI", "Liberation Sans", sans-serif;
}
@media (prefers-color-scheme: dark) {
    .app {
        --page: #121519; --card: #1b1f25; --well: #262b33; --line: #323944; --text: #e4e8ee; --soft: #98a3b2;
        --accent: #6aaaff; --tint: #1f3452; --good: #62cf8e; --bad: #ff9189; --warn: #f2cb7c; --warn-tint: #372e1a;
    }
}
h1, h2, p, ul, dl, dd { margin: 0; padding: 0; }
h1, h2 { font-size: 13px; font-weight: 600; white-space: nowrap; }
ul { list-style: none; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 1px; }

button, select, input[type=text], .menu > summary {
    height: 26px; padding: 0 10px; border: 1px solid var(--line); border-radius: 6px; background: var(--card);
    color: inherit; font: inherit; white-space: nowrap;
}
button, select, summary { cursor: pointer; }
select { padding: 0 4px; }
button:hover, .menu > summary:hover { background: var(--well); }
button:disabled { opacity: .4; pointer-events: none; }
button[aria-pressed=true] { background: var(--tint); border-color: transparent; color: var(--accent); }
.quiet, footer select, footer .menu > summary { border-color: transparent; }
.square, footer .menu > summary { flex: none; width: 26px; padding: 0; display: grid; place-items: center; }
button.primary {
    height: 36px; width: 104px; border: 0; background: var(--accent); color: var(--card); font-weight: 600;
}
.icon { width: 16px; height: 16px; fill: none; stroke: currentColor; stroke-width: 1.4; stroke-linecap: round; }
input.number {
    width: 72px; height: 22px; padding: 0 6px; border-color: transparent; background: var(--well); text-align: right;
}
.segments { display: flex; flex: none; padding: 2px; border-radius: 8px; background: var(--well); }
.segments button { height: 24px; border: 0; background: none; color: var(--soft); }
.segments button[aria-pressed=true] { background: var(--card); color: var(--text); box-shadow: 0 1px 2px #0003; }
.buttons { display: flex; align-items: center; gap: 6px; margin-top: 6px; }
.chip, .note.chip {
    height: 20px; padding: 1px 8px; border: 0; border-radius: 10px; background: var(--warn-tint); color: var(--warn);
    font-size: 12px;
}
.menu { position: relative; flex: none; }
.menu > summary { display: grid; place-items: center; list-style: none; }
.menu > summary::-webkit-details-marker { display: none; }
.menu > div {
    position: absolute; z-index: 3; top: 30px; right: 0; display: grid; padding: 4px; border: 1px solid var(--line);
    border-radius: 8px; background: var(--card); box-shadow: 0 4px 16px #0003;
}
footer .menu > div { top: auto; bottom: 30px; }
.menu button { border: 0; text-align: left; }

.top {
    flex: none; display: flex; align-items: center; gap: 12px; height: 44px; padding: 0 10px;
    background: var(--card); border-bottom: 1px solid var(--line);
}
.top .segments button { padding: 0 18px; font-weight: 600; }
.top h1, .facts, .note { min-width: 0; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.facts { flex-shrink: 100; }
.facts, .note, .unit, .sigma, .hint, .verdict, .limits, .status, small, dt { color: var(--soft); }
.status { flex: 1 0 auto; }
.status > div { display: flex; align-items: center; justify-content: flex-end; gap: 10px; white-space: nowrap; }
progress { width: 140px; accent-color: var(--accent); }
.messages {
    position: absolute; z-index: 4; bottom: 92px; left: 50%; display: grid; gap: 6px; width: max-content;
    max-width: min(640px, 90%); transform: translateX(-50%);
}
.messages p {
    display: flex; align-items: center; gap: 10px; min-height: 40px; padding: 6px 8px 6px 12px; overflow-wrap: anywhere;
    border-left: 4px solid var(--good); border-radius: 6px; background: var(--card); box-shadow: 0 4px 20px #0006;
}
.messages p > span { flex: 1; }
.messages .error { border-color: var(--bad); }

main { flex: 1; min-height: 0; padding: 8px; }
.explore { display: grid; grid-template: minmax(0, 1fr) / repeat(2, minmax(0, 1fr)); gap: 8px; }
.explore:has(> .transform:not([hidden])) {
    grid-template: "pattern image" minmax(0, 1.2fr) "transform image" minmax(0, 1fr) / minmax(0, 2fr) minmax(0, 3fr);
}
.explore:has(> .transform:not([hidden])) > .image { grid-area: image; }
.depth { display: grid; grid-template: "slice side" minmax(0, 1fr) / minmax(0, 1fr) 320px; gap: 8px; }
.depth .fit-row .primary { width: 140px; }
.work {
    display: grid; gap: 8px; height: 100%;
    grid-template: "phase fft fft side" minmax(0, 2fr) "phase probe plate side" minmax(0, 1fr)
        / minmax(0, 3.2fr) minmax(0, 1fr) minmax(0, 1fr) 320px;
}
.work:has(> .spot:not([hidden])) {
    grid-template: "phase fft side" minmax(0, 1.2fr) "phase spot side" minmax(0, 1fr)
        / minmax(0, 3fr) minmax(0, 2.2fr) 320px;
    --lens: none;
}
.work:has(> .dark:not([hidden])) {
    grid-template: "phase dark dark side" minmax(0, 3fr) "fft probe plate side" minmax(0, 2fr)
        / minmax(0, 2fr) minmax(0, 1fr) minmax(0, 1fr) 320px;
}
.work:has(> .dark:not([hidden])):has(> .spot:not([hidden])) {
    grid-template: "phase dark side" minmax(0, 3fr) "fft spot side" minmax(0, 2fr)
        / minmax(0, 1fr) minmax(0, 1fr) 320px;
}
.panel.probe, .panel.plate { display: var(--lens, flex); }
.dark { grid-area: dark; } .spot { grid-area: spot; }
.phase { grid-area: phase; } .fft { grid-area: fft; } .probe { grid-area: probe; } .plate { grid-area: plate; }
.panel, aside, .question { border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
.panel { display: flex; flex-direction: column; container-type: inline-size; }
.panel > header, .toolbar, .fields, .panel > footer {
    flex: none; display: flex; align-items: center; gap: 8px; padding: 0 10px;
}
.panel > header { height: 32px; overflow: hidden; contain: size layout paint; }
.panel > header > button { flex: none; height: 24px; margin-right: -6px; }
.spot > header > button { margin-left: auto; }
.readout { margin-left: auto; white-space: nowrap; }
.toolbar { flex-wrap: wrap; padding-bottom: 8px; }
.toolbar .segments { margin-right: auto; }
.fields { height: 32px; gap: 12px; border-bottom: 1px solid var(--line); color: var(--soft); contain: strict; }
.fields label { display: flex; align-items: center; gap: 5px; }
.fields input { width: 58px; color: var(--text); }
.panel:has(.stage > canvas[hidden]) > footer { visibility: hidden; }
.panel > footer { height: 38px; gap: 4px; contain: size layout; }
.histogram {
    position: relative; flex: 0 1 200px; min-width: 48px; height: 24px; margin-right: 8px; cursor: ew-resize;
    touch-action: none;
}
.histogram canvas { display: block; width: 100%; height: 100%; }
.handle {
    position: absolute; top: -1px; width: 4px; height: 26px; margin-left: -2px; border-radius: 2px;
    background: var(--accent);
}
.limits { margin-right: auto; font-size: 12px; white-space: nowrap; }
@container (max-width: 520px) {
    .toolbar, .fields { gap: 4px; font-size: 12px; }
    .toolbar button { padding: 0 6px; }
    .fields input { width: 48px; padding: 0 4px; }
}
@container (max-width: 400px) { .limits { display: none; } .histogram { flex-grow: 1; } }

.stage {
    position: relative; flex: 1; min-height: 0; background: #07080a; cursor: crosshair; touch-action: none;
    user-select: none; contain: strict;
}
.stage:last-child { border-radius: 0 0 7px 7px; }
.stage:has(> canvas[hidden])::before {
    content: "Waiting for the picture"; position: absolute; inset: 0; display: grid; place-items: center;
    color: #788392;
}
.stage > canvas, .overlay { position: absolute; }
.overlay { width: 100%; height: 100%; }
.overlay text {
    fill: var(--mark); stroke: #000; stroke-width: 3; paint-order: stroke; font-weight: 600; pointer-events: none;
}
.halo { fill: none; stroke: #0009; stroke-width: 3.5; pointer-events: none; }
.shape { fill: #4fe0ff12; fill-rule: evenodd; stroke: var(--mark); stroke-width: 1.5; cursor: move; }
.shape.box, .reach { fill: transparent; }
.knob { fill: var(--mark); stroke: #0003; stroke-width: 8; paint-order: stroke; cursor: grab; }
.ruler { stroke: #ffd24d; stroke-width: 1.5; }
.reach { stroke: transparent; stroke-width: 12; cursor: move; }
.from, .to { fill: #ffd24d; }
.scale-bar {
    position: absolute; border-bottom: 3px solid #fff; background: #000a; box-shadow: 0 0 0 4px #000a; color: #fff;
    font-size: 11px; line-height: 14px; text-align: center; white-space: nowrap; pointer-events: none;
}
.wheel {
    position: absolute; top: 8px; right: 8px; width: 56px; height: 56px; border-radius: 50%; pointer-events: none;
    box-shadow: 0 0 0 3px #000c;
}
.picked { fill: none; stroke: var(--mark); stroke-width: 1.5; pointer-events: none; }
.maps {
    flex: 1; min-height: 0; display: grid; gap: 2px 4px; padding: 4px 6px 6px; border-radius: 0 0 7px 7px;
    grid-template: auto repeat(2, minmax(0, 1fr)) / auto repeat(3, minmax(0, 1fr));
    background: #000; color: #b4bdc9; font-size: 12px; text-align: center;
}
.maps canvas { width: 100%; height: 100%; object-fit: contain; image-rendering: pixelated; }
.maps.stale canvas { opacity: .3; }
.side { writing-mode: vertical-rl; rotate: 180deg; }
.unzoom { position: absolute; right: 8px; bottom: 8px; }
.profile {
    position: absolute; inset: 8px 8px auto; padding: 4px 8px 8px; border-radius: 6px; background: #000d;
    color: #d5dae2; font-size: 12px; pointer-events: none;
}
.profile div { display: flex; justify-content: space-between; }
.profile svg { display: block; width: 100%; height: 64px; margin-top: 4px; overflow: visible; }
.profile polyline { fill: none; stroke: #ffd24d; stroke-width: 1.5; vector-effect: non-scaling-stroke; }

aside { grid-area: side; overflow: hidden auto; scrollbar-width: thin; scroll-padding-top: 60px; contain: strict; }
.fit { padding: 0 12px; }
.fit-row { position: sticky; z-index: 1; top: 0; padding: 10px 12px 8px; background: var(--card); }
.fit-row, .scores { display: flex; align-items: center; gap: 16px; }
.scores { color: var(--soft); font-size: 12px; }
.scores output { display: block; min-width: 66px; color: var(--text); font-size: 14px; font-weight: 600; }
.verdict { font-size: 12px; }
.good { color: var(--good); } .bad { color: var(--bad); }
.warnings li {
    margin-top: 6px; padding: 5px 8px; border-radius: 6px; background: var(--warn-tint); color: var(--warn);
    font-size: 12px;
}
.history { margin: 4px 6px; gap: 0; }
.history > :last-child { margin-left: auto; }
.list > li { display: flex; align-items: center; padding: 0 6px 4px; }
.entry { flex: 1; min-width: 0; height: auto; padding: 3px 6px; text-align: left; }
.entry small { display: block; }
.section { padding: 0 12px; border-top: 1px solid var(--line); }
div.section, .section[open] { padding-bottom: 10px; }
div.section { padding-top: 6px; }
.section > summary { padding: 7px 0; font-weight: 600; }
.slider, .row { display: flex; align-items: center; gap: 0 6px; margin-top: 4px; white-space: nowrap; }
.slider { display: grid; grid-template-columns: minmax(0, 1fr) auto auto auto; }
.slider > :first-child, .row > :first-child { flex: 1; overflow: hidden; text-overflow: ellipsis; }
[type=range] {
    appearance: none; grid-column: 1 / -1; width: 100%; height: 18px; margin: 0; border-radius: 9px; cursor: pointer;
    background: linear-gradient(var(--line), var(--line)) center / 100% 3px no-repeat;
}
[type=range]::-webkit-slider-thumb { appearance: none; ${THUMB} }
[type=range]::-moz-range-thumb { ${THUMB} }
.row select { width: 150px; }
.unit { width: 32px; font-size: 12px; }
.sigma, .hint { font-size: 12px; }
.row + .hint { margin-top: 8px; }
.list > .box-entry { display: block; margin-top: 10px; padding: 2px 0 0; border-top: 1px solid var(--line); }
.box-entry input { flex: 1; min-width: 0; }
dl { display: grid; grid-template-columns: auto 1fr; gap: 1px 10px; margin-top: 6px; }
.question { width: 380px; margin: 12vh auto 0; padding: 20px 24px 24px; }
.question h2 { font-size: 16px; }
.question p { margin: 6px 0 14px; color: var(--soft); }
.question .row { margin-top: 8px; }
.question .row:last-child { display: none; }

@container (max-width: 1000px) {
    .work {
        grid-template: "phase phase phase side" minmax(0, 2fr) "fft probe plate side" minmax(0, 1fr)
            / minmax(0, 2fr) minmax(0, 1fr) minmax(0, 1fr) 320px;
    }
    .work:has(> .spot:not([hidden])) {
        grid-template: "phase phase side" minmax(0, 3fr) "fft spot side" minmax(0, 2fr)
            / minmax(0, 1fr) minmax(0, 1fr) 320px;
    }
}
`;

/**
 * Puts content in a shadow root with this style, out of reach of the page around it.
 * @param {HTMLElement} content
 * @param {string} more Further rules.
 * @returns {HTMLElement} The host.
 */
export function styledRoot(content, more = "") {
    const host = document.createElement("div");
    const root = host.attachShadow({ mode: "open" });
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(CSS + more);
    root.adoptedStyleSheets = [sheet];
    root.append(content);
    return host;
}
