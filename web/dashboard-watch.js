/** The page that `sideband watch` serves. */
import { startDashboard } from "./dashboard.js";
import { TRENDS } from "./dashboard-trends.js";

startDashboard({ pollMs: 200, trends: TRENDS, heading: ({ folder }) => ({ title: `Watching ${folder}` }) });
