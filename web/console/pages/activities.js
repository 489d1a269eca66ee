// The list of activities, as it stood when the page was opened.

import { activityLink, badge, box, el, heading, note } from "../parts/dom.js";
import { pagedTable } from "../parts/list.js";
import { formatCount } from "../parts/money.js";
import { totals } from "../parts/stock.js";
import { ZONE, formatTime } from "../parts/time.js";

/** @import { Status, View } from "../types" */

/** @param {View} view */
export async function showActivities({ root, signal, caller }) {
  const isAdmin = caller.role === "admin";
  const actions = isAdmin ? [el("a", { href: "#/new", className: "button primary" }, "New activity")] : [];
  heading(root, { title: "Activities", about: `Times are in ${ZONE}.`, actions });
  const advice = `An activity is one sale, with its items, stock and times. ${isAdmin ? "Create the first." : ""}`;
  const { node } = await pagedTable({
    path: "activities",
    columns: [["Activity", "wide"], "State", "Opens", ["Available", "number"], ["Held", "number"], ["Sold", "number"]],
    row(/** @type {Status} */ status) {
      const { available, held, sold } = totals(status);
      const name = box("", activityLink(status.id, status.title), note(status.id));
      return [name, badge(status.state), formatTime(status.opens_at), ...[available, held, sold].map(formatCount)];
    },
    empty: box("", el("h2", {}, "No activities yet"), advice),
    signal,
  });
  root.append(box("card", node));
}
