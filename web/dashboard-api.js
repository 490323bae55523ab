/** The HTTP API of `sideband watch` and `sideband live`. */

/**
 * @typedef {object} Result The text of calibration.json.
 * @property {number} voltage_kV
 * @property {number} semiangle_mrad
 * @property {[number, number]} scan_step_A
 * @property {number} rotation_deg
 * @property {boolean} flip
 * @property {Record<string, number>} aberrations
 * @property {[number, number]} tilt_mrad
 * @property {{agreement: number, trusted: boolean, sigma: Record<string, number> & {tilt_mrad?: number[]}}} fit
 * @property {{code: string, message: string}[]} warnings
 *
 * @typedef {object} Scan
 * @property {number} id
 * @property {number} revision
 * @property {string} name
 * @property {string} path
 * @property {string} state
 * @property {string} reason
 * @property {number} written_s
 * @property {number} arrived_s
 * @property {number | null} took_s
 * @property {Result | null} calibration
 *
 * @typedef {Scan & {calibration: Result}} Done
 *
 * @typedef {object} State
 * @property {number} revision
 * @property {string} folder
 * @property {string} output
 * @property {string} problem
 * @property {string} stage
 * @property {number} fraction
 * @property {Record<string, string>} options
 * @property {Scan[]} scans
 *
 * @typedef {object} Preview
 * @property {string} name
 * @property {number} revision
 * @property {[number, number]} scan
 * @property {[number | null, number | null]} step_A
 * @property {number} phase_rows
 * @property {number} dark_field_rows
 * @property {boolean} trusted
 *
 * @typedef {object} Stream
 * @property {string} address
 * @property {boolean} connected
 * @property {boolean} keeps_frames
 * @property {number} frames_per_s
 * @property {string} problem
 * @property {{name: string, frames: number, planned: number, ended: boolean} | null} newest
 * @property {Preview | null} preview
 * @property {{number: number, time_s: number, text: string}[]} notices
 */

const ROOT = `/${new URLSearchParams(location.search).get("token")}/api`;

/** @type {(scan: Scan, file: string) => string} */
export const address = (scan, file) => `${ROOT}/scans/${scan.id}/${file}?revision=${scan.revision}`;

/** @type {(name: string, version: string) => string} */
export const liveAddress = (name, version) => `${ROOT}/live/${name}?version=${version}`;

/** @type {(seconds: number) => string} */
export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString([], { hour12: false });

/**
 * A refusal is thrown, with the server's words.
 * @param {string} path
 * @param {object} [body] Makes it a POST.
 * @returns {Promise<unknown>}
 */
export async function ask(path, body) {
    const reply = await fetch(`${ROOT}/${path}`, body && { method: "POST", body: JSON.stringify(body) });
    if (!reply.ok) throw new Error(await reply.text());
    return reply.headers.get("Content-Type") === "application/json" ? reply.json() : reply.text();
}
