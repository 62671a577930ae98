#!/usr/bin/env node
// Starts the program that npm installed for this platform, and ends as it does.

import { spawn } from 'node:child_process';
import { createRequire } from 'node:module';
import { constants } from 'node:os';
import process from 'node:process';

const require = createRequire(import.meta.url);

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  process.stderr.write(`error: ${message}\n`);
  // Never 2, which `plan --detailed-exitcode` gives for changes.
  process.exit(1);
}

function program() {
  const platform = `${process.platform}-${process.arch}`;
  const name = `@ecs-delta/${platform}`;
  /** @type {Record<string, string>} */
  const built = require('./package.json').optionalDependencies;
  if (!(name in built)) {
    fail(`ecs-delta has no build for ${platform}, only ${Object.keys(built).join(', ')}. Build it with cargo.`);
  }
  try {
    return require.resolve(`${name}/ecs-delta${process.platform === 'win32' ? '.exe' : ''}`);
  } catch {
    fail(
      `${name}@${built[name]} is not installed. npm leaves it out with --omit=optional, and on Linux without glibc.`,
    );
  }
}

const path = program();
// Set first: a signal in between would leave the program running with no parent.
for (const signal of /** @type {const} */ (['SIGHUP', 'SIGINT', 'SIGTERM'])) {
  process.on(signal, () => child.kill(signal));
}
const child = spawn(path, process.argv.slice(2), { stdio: 'inherit' });
child.on('error', (error) => fail(`cannot start ${path}: ${error.message}`));
child.on('exit', (status, signal) => {
  process.exitCode = signal ? 128 + constants.signals[signal] : (status ?? 1);
  if (signal) {
    // A shell stops its script only for a command that the signal itself ended.
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
});
