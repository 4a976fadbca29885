// Loaded at start-up by each Node that the test command runs. It records marks, and has jest and vitest write a report.
"use strict";
const { closeSync, openSync, realpathSync } = require("node:fs"); // bound at once, since tests replace them
const { SQUID_PROBE_REPORTS: reports, SQUID_PROBE_HITS: hits } = process.env;

const seen = new Set();
process.__squid = (mark) => {
  if (hits && !seen.has(mark)) {
    seen.add(mark);
    closeSync(openSync(`${hits}/${mark}`, "w"));
  }
};

function programName() {
  try {
    return /\/node_modules\/(?!.*\/node_modules\/)(?:@[^/]+\/)?([^/]+)\//.exec(realpathSync(process.argv[1]))[1];
  } catch {
    return "";
  }
}

const isInsideATest = process.env.SQUID_PROBE_TAKEN || process.env.NODE_TEST_CONTEXT;
const program = reports && !isInsideATest ? programName() : "";
const report = `${reports}/javascript-${process.pid}.json`;
const options = {
  jest: ["--json", `--outputFile=${report}`, "--ci", "--coverage=false", "--bail=0", "--passWithNoTests"],
  vitest: ["--run", "--reporter=json", `--outputFile.json=${report}`, "--coverage.enabled=false", "--bail=0", "--passWithNoTests"],
}[program.replace("-cli", "")];

if (options) {
  process.env.SQUID_PROBE_TAKEN = "1";
  const nameOf = (option) => option.replace(/[=.].*/, "");
  const isOurs = (word) => word !== "--" && !/^--reporter/.test(word) && options.some((it) => nameOf(it) === nameOf(word));
  process.argv = [...process.argv.filter((word) => !isOurs(word) && word !== "--"), ...options];
} else if (/^(eslint|standard|semistandard|xo|prettier|jshint|biome|oxlint|tsd)$/.test(program)) {
  process.exit(0); // A linter that runs before the tests would stop at the marks. It is the checks' business.
}
