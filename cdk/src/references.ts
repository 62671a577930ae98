import { DefaultTokenResolver, Reference, StringConcat, Tokenization } from 'aws-cdk-lib';
import type { IPostProcessor, IResolvable, IResolveContext } from 'aws-cdk-lib';
import type { IConstruct } from 'constructs';

class Collector extends DefaultTokenResolver {
  readonly found: Reference[] = [];

  override resolveToken(token: IResolvable, context: IResolveContext, postProcessor: IPostProcessor): unknown {
    if (Reference.isReference(token)) this.found.push(token);
    return super.resolveToken(token, context, postProcessor);
  }
}

/** The references in a value, however deep in lazy values and functions. */
export function referencesIn(scope: IConstruct, value: unknown): Reference[] {
  const resolver = new Collector(new StringConcat());
  Tokenization.resolve(value, { scope, resolver, preparing: true });
  return resolver.found;
}
