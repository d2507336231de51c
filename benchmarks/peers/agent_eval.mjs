// The same work for Vercel's agent-eval: node agent_eval.mjs ATTEMPTS AT_A_TIME
import { createSandbox, registerAgent, resolveConfig, runExperiment } from "@vercel/agent-eval";

const [attempts, atATime] = process.argv.slice(2).map(Number);
// It has no concurrency setting, so slots are handed on here.
const waiting = [];
let free = atATime;

registerAgent({
  name: "one-line",
  displayName: "One line",
  definition: { name: "one-line" },
  getApiKeyEnvVar: () => "UNUSED",
  getDefaultModel: () => "none",
  async run() {
    if (free-- <= 0) await new Promise((go) => waiting.push(go));
    const began = Date.now();
    const sandbox = await createSandbox({ backend: "docker", runtime: "node24" });
    let success = true;
    for (const script of ["echo 1 > a", "echo 2 > b", "cat a b > c", "test -s c"]) {
      success &&= (await sandbox.runCommand("sh", ["-c", script])).exitCode === 0;
    }
    await sandbox.stop();
    free++;
    waiting.shift()?.();
    return { success, output: "", duration: Date.now() - began };
  },
});

const options = { agent: "one-line", model: "none", runs: attempts, earlyExit: false, sandbox: "docker" };
const { evals } = await runExperiment({
  config: resolveConfig(options),
  fixtures: [{ name: "task", path: "task", prompt: "Write a file.", isModule: true }],
  apiKey: "unused",
  resultsDir: "results",
  experimentName: "bench",
});
process.exit(evals[0].passedRuns === attempts ? 0 : 1);
