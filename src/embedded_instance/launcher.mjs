// Lets a Mostra SDK start the stand-in: point MOSTRA_RUNTIME_BIN at this file.
import { spawn } from "node:child_process";

const python = process.env.MOSTRA_CONFORMANCE_PYTHON || "python3";
// -P keeps the host's working directory off the module path.
const instance = spawn(python, ["-P", "-m", "embedded_instance", ...process.argv.slice(2)], { stdio: "inherit" });

for (const signal of ["SIGTERM", "SIGINT"]) {
  process.on(signal, () => instance.kill(signal));
}

instance.on("error", (error) => {
  console.error(`Cannot run ${python} (${error.code}). Name a Python in MOSTRA_CONFORMANCE_PYTHON.`);
  process.exit(3);
});

instance.on("exit", (code, signal) => {
  if (signal) {
    // End the same way, so that the host sees what happened to the instance.
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
  process.exit(code ?? 1);
});
