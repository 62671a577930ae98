import * as lambda from 'aws-cdk-lib/aws-lambda';
import fs from 'node:fs';
import { join } from 'node:path';
import { mock } from 'node:test';
import { scratchFolder } from './fixtures';

// The tests run before the handler is built, so an empty zip takes its place.
const [BUNDLED, EMPTY] = [join(__dirname, '../handler.zip'), join(scratchFolder(), 'handler.zip')];
const [existsSync, fromAsset] = [fs.existsSync, lambda.Code.fromAsset.bind(lambda.Code)];
fs.writeFileSync(EMPTY, '');
mock.method(fs, 'existsSync', (path: string) => path === BUNDLED || existsSync(path));
mock.method(lambda.Code, 'fromAsset', (path: string) => fromAsset(path === BUNDLED ? EMPTY : path));
