import { call } from "./api.js";
import { badge, bar, facts, h, poll, problem, show } from "./dom.js";
import { bytes, count, duration, percent } from "./format.js";

const gauge = (share, text) => (Number.isFinite(share) ? [text, bar(share)] : undefined);
const cpu = (value) => gauge(value == null ? NaN : value / 100, percent(value / 100));
const memory = (used, total) => gauge((used ?? NaN) / total, [bytes(used), h("small", ` of ${bytes(total)}`)]);

const card = (node) =>
  h("article.card",
    h("div.row.heading", h("h2", node.address), badge("Online", "good"), node.current && badge("This node")),
    facts("tiles", [
      ["Version", node.version],
      ["Cluster address", node.clusterAddress ?? undefined],
      ["SQL port", node.userPort],
      ["HTTP port", node.httpPort],
      ["CPUs", count(node.cpuCount)],
      ["Running queries", count(node.runningQueries)],
      ["Up for", duration(node.uptimeSeconds * 1e9)?.replace(/\.0+ /, " ")],
    ]),
    facts("tiles gauges", [
      ["CPU, Kiri", cpu(node.processCpuPercent)],
      ["CPU, machine", cpu(node.systemCpuPercent)],
      ["Memory, queries", memory(node.queryMemory, node.queryMemoryLimit)],
      ["Memory, Kiri", memory(node.residentMemory, node.systemMemory)],
      ["Memory, machine", memory(node.systemMemoryUsed, node.systemMemory)],
    ]));

const absentee = ({ address, reason }) =>
  h("article.card", h("div.row.heading", h("h2", address), badge("Absent", "bad")), h("p", reason));

export default async function (main) {
  async function refresh() {
    const { drillbits, absent, authEnabled, userEncryptionEnabled } = await call("/cluster.json");
    const state = (isOn) => (isOn ? "on" : "off");
    show(
      main,
      h("h1", "Cluster"),
      h("p.lead", `Logins are ${state(authEnabled)}, and TLS is ${state(userEncryptionEnabled)}.`),
      h("div.cards", drillbits.map(card), absent.map(absentee)),
    );
  }
  await poll(refresh, 2000, (error) => void show(main, h("h1", "Cluster"), problem(error)));
}
