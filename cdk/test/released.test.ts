import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { CALL_SITES } from './released/call-sites';
import { changesBy } from './released/changes';

// Recorded with the source of commit 31852b7. Never record it again with a later one.
const RELEASED = JSON.parse(readFileSync(join(__dirname, 'released/changes.json'), 'utf8')) as Record<string, string[]>;

/** All that a migration step has gained since. */
const GUARDS: Record<string, RegExp> = {
  retain: /^\+ Resources\.RollingRetained\./,
  adopt: /^\+ Resources\.(RollingRetained\.|RollingRetainCheck\.|RollingDelta\.DependsOn\.0 = "RollingRetainCheck")/,
  own: /^\+ Resources\.Rolling\.(Metadata\.|Type = "AWS::CloudFormation::WaitConditionHandle")/,
};

for (const name of Object.keys(CALL_SITES)) {
  test(`a call site of the first release synthesizes as it did: ${name}`, () => {
    const changes = changesBy(name).filter((line) => !GUARDS[name]?.test(line));
    assert.deepEqual(changes, RELEASED[name]);
  });
}
