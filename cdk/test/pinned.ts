// Loaded ahead of the tests, this swaps aws-cdk-lib, which is the oldest release allowed, for the pinned recent one.
import Module from 'node:module';

const loader = Module as unknown as { _resolveFilename: (request: string, ...rest: unknown[]) => string };
const resolveFilename = loader._resolveFilename.bind(Module);

loader._resolveFilename = (request, ...rest) =>
  resolveFilename(request.replace(/^aws-cdk-lib(?=\/|$)/, 'aws-cdk-lib-pinned'), ...rest);
