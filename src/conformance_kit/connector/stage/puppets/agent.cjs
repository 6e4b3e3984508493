// The recording adapter as a JavaScript module. Each call asks the kit what to return.
const { once } = require("node:events");
const net = require("node:net");
const path = require("node:path");
const readline = require("node:readline");

const { inputSchema, outputSchema, sampleInput, sampleOutput } = require("./contract.json");

async function visit(hook, argument = null) {
  const kit = net.connect(path.join(__dirname, "kit.sock"));
  try {
    kit.write(JSON.stringify({ hook, argument, env: process.env, argv: process.argv }) + "\n");
    const [line] = await once(readline.createInterface({ input: kit }), "line");
    const move = JSON.parse(line);
    if (move.do === "return") return move.value;
    throw new Error("the recording adapter was told to fail");
  } finally {
    kit.destroy();
  }
}

module.exports = {
  inputSchema,
  outputSchema,
  sampleInput,
  sampleOutput,
  health: () => visit("health"),
  canAccept: (intent) => visit("canAccept", intent),
  execute: (job) => visit("execute", job),
};
