// Reports each test of node:test as a line of JSON.
import { openSync, writeSync } from "node:fs";
import { relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export default async function* report(events) {
  const file = openSync(`${process.env.SQUID_PROBE_REPORTS}/javascript-${process.pid}.jsonl`, "a");
  const write = (fields) => writeSync(file, `${JSON.stringify(fields)}\n`);
  const names = [];
  const counts = new Map();
  let path = "";
  let complaints = "";
  write({ event: "start" });
  for await (const { type, data } of events) {
    if (type === "test:stderr") complaints = `${complaints}${data.message}`.slice(-4000);
    if (type === "test:start") {
      names.splice(data.nesting, Infinity, data.name);
      if (data.nesting === 0) path = data.file?.startsWith("file:") ? fileURLToPath(data.file) : data.file ?? data.name;
    }
    if (type !== "test:pass" && type !== "test:fail") continue;
    const error = data.details?.error;
    const outcome = data.skip || data.todo ? "skipped" : error ? "failed" : "passed";
    const place = relative(process.env.SQUID_PROBE_ROOT, path);
    if (data.nesting === 0 && resolve(data.name) === resolve(path)) {
      // A file is reported as a test if it has none, or if its process failed.
      write({ id: place, outcome: error ? "unloadable" : "skipped", message: /^\w*Error.*/m.exec(complaints)?.[0] ?? "" });
      complaints = "";
    } else if (data.details?.type !== "suite" || (outcome !== "passed" && error?.failureType !== "subtestsFailed")) {
      const id = [place, ...names.slice(0, data.nesting), data.name].join("::");
      counts.set(id, (counts.get(id) ?? 0) + 1);
      const message = error ? `${error.cause?.name ?? "Error"}: ${error.cause?.message ?? error.message}`.slice(0, 300) : "";
      write({ id: counts.get(id) > 1 ? `${id}[${counts.get(id)}]` : id, outcome, message });
    }
  }
  write({ event: "end" });
}
