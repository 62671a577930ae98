// `npm run package -- OUTDIR` writes the npm tarball and the wheel, each with the handler's zip inside.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const LIBRARY = resolve(__dirname, '..');
const ROOT = resolve(LIBRARY, '..');
const HANDLER_ZIP = join(ROOT, 'dist/handler.zip');
const WHEEL_TOOLS = '.tools/cdk-wheel';
const SOURCES = ['LICENSE', 'README.md', 'src', 'tsconfig.build.json'];

function run(cwd: string, command: string, ...args: string[]): void {
  execFileSync(command, args, { cwd, stdio: 'inherit' });
}

function readManifest(): { version: string; repository: object } {
  const manifest = JSON.parse(readFileSync(join(LIBRARY, 'package.json'), 'utf8')) as ReturnType<typeof readManifest>;
  const cargoVersion = /^version = "(.*)"/m.exec(readFileSync(join(ROOT, 'Cargo.toml'), 'utf8'))?.[1];
  if (manifest.version !== cargoVersion) {
    throw new Error(`cdk/package.json has version ${manifest.version}, but Cargo.toml has ${String(cargoVersion)}`);
  }
  // A registry takes a package from a workflow only if it names that workflow's repository.
  const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: name } = process.env;
  if (!server || !name) return manifest;
  return { ...manifest, repository: { ...manifest.repository, url: `${server}/${name}.git` } };
}

/** Builds in a copy, so that a stale zip never stays in the checkout, and no stale build gets into a package. */
function stage(folder: string): void {
  writeFileSync(join(folder, 'package.json'), JSON.stringify(readManifest(), null, 2));
  for (const source of SOURCES) cpSync(join(LIBRARY, source), join(folder, source), { recursive: true });
  cpSync(HANDLER_ZIP, join(folder, 'handler.zip'));
  symlinkSync(join(LIBRARY, 'node_modules'), join(folder, 'node_modules'));
  run(folder, 'npm', 'run', '--silent', 'build');
}

/** jsii-pacmak only writes the sources: to build them, it would install whatever tools are newest. */
function writeWheel(folder: string, out: string): void {
  run(ROOT, 'make', '--silent', `${WHEEL_TOOLS}/installed`);
  const pacmak = join(LIBRARY, 'node_modules/.bin/jsii-pacmak');
  run(folder, pacmak, '--targets=python', '--code-only', '--force-subdirectory', '--no-npmignore');
  const offline = ['--no-index', '--no-deps', '--no-build-isolation', '--no-cache-dir', '--disable-pip-version-check'];
  run(folder, join(ROOT, WHEEL_TOOLS, 'bin/pip'), 'wheel', '--quiet', ...offline, '--wheel-dir', out, './dist/python');
}

function main([outDir, ...rest]: string[]): void {
  if (outDir === undefined || rest.length > 0) throw new Error('usage: npm run package -- OUTDIR');
  if (!existsSync(HANDLER_ZIP)) throw new Error(`${HANDLER_ZIP} is missing: run \`make package\` first`);
  // npm runs a script in the package's folder, wherever it was called from.
  const out = resolve(process.env.INIT_CWD ?? '.', outDir);
  mkdirSync(out, { recursive: true });

  const folder = mkdtempSync(join(tmpdir(), 'ecs-delta-cdk-'));
  try {
    stage(folder);
    run(folder, 'npm', 'pack', '--silent', '--offline', '--pack-destination', out);
    writeWheel(folder, out);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

try {
  main(process.argv.slice(2));
} catch (error) {
  console.error(`error: ${error instanceof Error ? error.message : String(error)}`);
  process.exitCode = 1;
}
