/** What the dashboard adds to the viewer's look. */

export const DASHBOARD_CSS = `
.board {
    display: grid; gap: 8px;
    grid-template: "phase fft trends side" minmax(0, 1.3fr) "phase optics trends side" minmax(0, 1fr)
        "strip strip strip side" 132px / minmax(0, 1.8fr) minmax(0, 1fr) minmax(0, .85fr) 280px;
}
.problem { padding: 6px 12px; background: var(--warn-tint); color: var(--warn); }
.board .scale-bar { display: none; }
.board .stage:has(> canvas[hidden])::before { content: "Waiting for a scan"; }
.board header h2 { min-width: 0; overflow: hidden; text-overflow: ellipsis; }
.board header button { height: 24px; }
.optics dl { column-gap: 8px; font-size: 12px; }
.optics { grid-area: optics; padding: 8px 10px; overflow: hidden auto; scrollbar-width: thin; }

.trends { grid-area: trends; padding: 0 10px 6px; }
.trend {
    flex: 1; min-height: 0; display: grid; column-gap: 6px; padding-top: 8px;
    grid-template: "name name name" 22px "high plot plot" minmax(0, 1fr) "low plot plot" minmax(0, 1fr)
        ". early late" 18px / 38px 1fr 1fr;
}
.trend h2 { grid-area: name; }
.trend svg { grid-area: plot; width: 100%; height: 100%; border-radius: 4px; background: var(--well); }
.high { grid-area: high; } .low { grid-area: low; align-self: end; }
.early { grid-area: early; } .late { grid-area: late; }
.high, .low, .late { text-align: right; }
.trend circle, .trend line { fill: var(--accent); stroke: var(--accent); stroke-width: 1.2; }
.trend .untrusted { fill: transparent; stroke: var(--bad); }

.strip { grid-area: strip; }
.gallery { display: flex; gap: 2px; height: 100%; padding: 4px; overflow: auto hidden; scrollbar-width: thin; }
.gallery:empty::before, .queue:empty::before { display: block; margin: auto; padding: 6px 0; color: var(--soft); }
.gallery:empty::before { content: "Finished scans line up here. A click opens one in the viewer."; }
.card { flex: none; width: 100px; height: 114px; padding: 4px; border: 0; font-size: 12px; }
.card img { display: block; width: 92px; height: 90px; border-radius: 4px; background: #07080a; object-fit: contain; }
/* Names in a series differ at their ends, so the start is what gets cut. */
.card span { display: block; overflow: hidden; text-overflow: ellipsis; direction: rtl; }
.card.untrusted { color: var(--bad); }
.card.untrusted img { outline: 2px solid var(--bad); }

.board aside { display: flex; flex-direction: column; }
.board aside > h2 { padding: 8px 12px 2px; }
.queue { flex: 1; min-height: 60px; padding: 0 12px; overflow: hidden auto; scrollbar-width: thin; }
.queue:empty::before { content: "Nothing is waiting."; }
.queue li { padding: 6px 0; overflow-wrap: anywhere; }
.queue li + li { border-top: 1px solid var(--line); }
.queue div { display: flex; justify-content: space-between; gap: 8px; }
.queue b { font-weight: 500; }
.queue small { display: block; margin-top: 2px; font-size: 12px; }
.queue .chip { flex: none; }
.running .chip, .queued .chip { background: var(--tint); color: var(--accent); }
.failed .chip { background: var(--bad); color: var(--card); }
.settings { padding: 8px 12px 10px; border-top: 1px solid var(--line); }
.settings .buttons { gap: 10px; margin-top: 8px; overflow-wrap: anywhere; }
.settings .row > :first-child { margin-right: -4px; }
.settings input.number { width: 76px; }
.settings .bad { color: var(--bad); }

@container (max-width: 1000px) {
    .board {
        overflow: auto;
        grid-template: "phase phase" 70vh "strip strip" 132px "fft optics" 280px "trends side" 460px
            / minmax(0, 1fr) minmax(0, 1fr);
    }
}
`;

export const LIVE_CSS = `
.board {
    grid-template: "knobs knobs knobs side" 96px "phase dark pattern side" minmax(0, 1fr)
        "phase fft optics side" minmax(0, 1fr) "strip trends trends side" 132px
        / minmax(0, 1.7fr) minmax(0, 1fr) minmax(0, 1fr) 280px;
}
.flow { display: flex; align-items: center; gap: 12px; min-width: 0; white-space: nowrap; }
.knobs { grid-area: knobs; display: grid; gap: 8px; grid-template-columns: 1fr 1fr 1.6fr; }
.knob-reading p { padding: 0 10px; overflow: hidden; font-size: 18px; line-height: 52px; white-space: nowrap; }
.knob-reading b { font-size: min(44px, 13cqw); font-weight: 600; }
.knob-reading:last-child b { font-size: min(44px, 8.5cqw); }
.knobs.untrusted p { color: var(--soft); opacity: .6; }
.knobs.untrusted .note { color: var(--bad); font-weight: 600; }
.live-phase { grid-area: phase; z-index: 1; }
.live-dark_field { grid-area: dark; } .live-pattern { grid-area: pattern; }
.board:has(.card:hover, .trend circle:hover) .live-phase { display: none; }
.board .live-phase .scale-bar { display: block; }
.trends { flex-direction: row; gap: 12px; }
.trend { min-width: 0; }
.board .queue { flex: 1 1 0; }
.notices { flex: 2 1 0; min-height: 60px; padding: 0 12px; overflow: hidden auto; scrollbar-width: thin; }
.notices li { padding: 4px 0; font-size: 12px; overflow-wrap: anywhere; }

@container (max-width: 1000px) {
    .board {
        grid-template: "knobs knobs" auto "phase phase" 70vh "dark pattern" 280px "fft optics" 280px
            "strip strip" 132px "trends trends" 132px "side side" 520px / minmax(0, 1fr) minmax(0, 1fr);
    }
    .knobs { grid-template-columns: repeat(auto-fit, minmax(280px, 1fr)); }
}
`;
