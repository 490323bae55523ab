/**
 * The shapes of what travels between a page and the viewer. Pairs are (row, column).
 *
 * @typedef {[number, number]} Pair
 * @typedef {[number, number, number, number]} Region First row, row stop, first column, column stop.
 *
 * @typedef {object} Listener
 * @property {() => void} opened The far end has joined a new page.
 * @property {(data: ArrayBuffer) => void} message
 * @property {(reason: string) => void} closed
 *
 * @typedef {object} Transport
 * @property {(listener: Listener) => void} connect
 * @property {(message: Uint8Array) => void} send
 * @property {() => void} close
 *
 * @typedef {object} Shape
 * @property {"point" | "disk" | "annulus" | "rectangle" | "all"} kind
 * @property {Pair} center
 * @property {number} radius
 * @property {number} inner_radius
 * @property {Pair} half_size
 *
 * @typedef {object} Calibration As in calibration.json; what is absent is unknown.
 * @property {number} [voltage_kV]
 * @property {number} [semiangle_mrad]
 * @property {Pair} [scan_step_A]
 * @property {number} [detector_step_mrad]
 * @property {Pair} [center_px]
 * @property {number} [ellipticity]
 * @property {number} [long_axis_deg]
 * @property {Pair} [gap_px]
 * @property {Pair} [gap_after_px]
 * @property {number} [rotation_deg]
 * @property {boolean} [flip]
 * @property {Record<string, number>} [aberrations]
 * @property {Pair} [tilt_mrad]
 * @property {number} [depth_nm]
 *
 * @typedef {object} Focus
 * @property {Calibration} calibration
 * @property {string} method
 * @property {number} upsample 0 for auto.
 * @property {Region | null} region
 *
 * @typedef {Calibration & {
 *     fit: {agreement: number, trusted: boolean, sigma?: Record<string, number | Pair | null>},
 *     warnings: {code: string, message: string}[]}} FitRecord
 *
 * @typedef {object} Picture
 * @property {Pair} size
 * @property {{base: number, knee: number, top: number}} axis
 * @property {Float32Array} payload 1001 quantiles, a linear and a log histogram of 64 bins, then the pixels. A
 *     stack has further slices after them.
 * @property {Pair} step The size of a pixel, in the picture's own unit.
 * @property {number} [count] How many pixels were summed, or positions averaged.
 * @property {unknown} [of] The setting that it shows.
 * @property {{kind: Signal, calibrated: boolean, oriented: boolean}} [com] For one made from the centre of mass.
 * @property {boolean} [preview]
 * @property {number} [share] A preview is made from one bright-field pixel in this many.
 *
 * @typedef {"sum" | "com" | "divergence" | "icom"} Signal
 * @typedef {Picture & {picked: Pair, per_A: Pair, explained: number, bin: number}} Spot The maps of sb_spot_map.
 * @typedef {{log: boolean, map: string, low: number, high: number, lowPass?: number}} Look The limits are percentiles.
 *     For `lowPass`, see smooth.js.
 * @typedef {{of: Focus, agreement: number | null, loss: number | null}} Scores
 * @typedef {{focus: Focus, record: FitRecord}} Fit
 *
 * @typedef {object} Settings
 * @property {"explore" | "focus" | "depth"} tab
 * @property {Shape} detector
 * @property {Shape} positions
 * @property {{on: string, from: Pair, to: Pair} | null} line Its ends are shares of the picture's sides.
 * @property {Focus} focus
 * @property {"quick" | "whole"} previews
 * @property {{kind: Signal, fft: boolean}} signal
 * @property {{per_A: Pair, within: number} | null} pick Where the phase's FFT was clicked, and how exactly.
 * @property {"nothing" | "dark"} beside
 * @property {number | null} depth The slice that is shown, or null for their sum.
 * @property {Record<string, Look>} display
 * @property {{steps: Focus[], at: number}} history
 * @property {{name: string, scores: Scores}[]} pins
 * @property {Region[]} boxes
 *
 * @typedef {object} News
 * @property {{title: string, folder: string, scan: Pair, detector: Pair, dtype: string, start: Focus,
 *     recorded: Calibration, methods: {name: string, in_radians: boolean}[]}} scan
 * @property {{center: Pair, radius: number, bright: Shape, dark: Shape}} disk
 * @property {{plan: string, rim_rad_per_nm: number[]}} session
 * @property {Fit} fit
 * @property {{region: Region, fit?: Fit, error?: string}[]} regions
 * @property {{pass: number, unexplained: number | null, slices: number, slice_nm: number,
 *     record: FitRecord | null}} multislice The record comes when the run has ended.
 * @property {Picture} slice
 * @property {Picture} pattern
 * @property {Picture} image
 * @property {Picture} phase
 * @property {Picture} fft
 * @property {Picture} transform Of `image`.
 * @property {Picture} dark
 * @property {Spot} spot
 * @property {Picture} probe
 * @property {Picture} plate
 * @property {{on: string, payload: Float32Array}} profile
 * @property {Scores} scores
 * @property {string | null} problem
 * @property {{error: boolean, message: string} | null} notice
 * @property {{label: string, stage: string, fraction: number | null, task: boolean} | null} status
 * @property {{name: string, payload: Uint8Array}} file
 * @property {string | null} offline Why there is no connection.
 *
 * @typedef {Settings & News} State
 */
export {};
