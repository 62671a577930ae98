// tests/external/test_cdk_apps.py installs the built packages. These checks need no handler.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratchFolder } from './fixtures';

const LIBRARY = join(__dirname, '..');
const EXAMPLE = join(LIBRARY, '../examples/cdk');

interface Manifest {
  version: string;
  dependencies: Record<string, string>;
  devDependencies: Record<string, string>;
  peerDependencies: Record<string, string>;
}

const manifestIn = (folder: string) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as Manifest;

/** Runs the script in a checkout that has nothing else, and returns its complaint. */
function refusal(args: string[], files: Record<string, string> = {}): string {
  const root = scratchFolder();
  for (const path of ['scripts', 'package.json'])
    cpSync(join(LIBRARY, path), join(root, 'cdk', path), { recursive: true });
  mkdirSync(join(root, 'dist'));
  for (const [path, text] of Object.entries(files)) writeFileSync(join(root, path), text);
  const command = ['--import', 'tsx', join(root, 'cdk/scripts/package.ts'), ...args];
  const { status, stderr } = spawnSync(process.execPath, command, { cwd: LIBRARY, encoding: 'utf8' });
  assert.equal(status, 1);
  return stderr;
}

test('packaging names what is wrong', () => {
  assert.match(refusal([]), /usage: npm run package -- OUTDIR/);
  assert.match(refusal([scratchFolder()]), /dist\/handler.zip is missing: run `make package` first/);
  const files = { 'dist/handler.zip': '', 'Cargo.toml': 'version = "9.9.9"' };
  assert.match(refusal([scratchFolder()], files), /but Cargo.toml has 9.9.9/);
});

test("the tests run on the oldest aws-cdk-lib that is allowed, or on the example's", () => {
  const floor = manifestIn(LIBRARY).peerDependencies['aws-cdk-lib']?.slice(1);
  const pinned = manifestIn(EXAMPLE).dependencies['aws-cdk-lib'];
  const { version } = manifestIn(join(require.resolve('aws-cdk-lib'), '..'));
  assert.equal(version, process.env.npm_lifecycle_event === 'test:pinned' ? pinned : floor);
});

test('the lock files name no registry', () => {
  for (const folder of [LIBRARY, EXAMPLE]) {
    assert.doesNotMatch(readFileSync(join(folder, 'package-lock.json'), 'utf8'), /"resolved": "https?:/);
  }
});
