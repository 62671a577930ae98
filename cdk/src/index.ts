export { EcsDelta } from './aspect';
export { EcsDeltaHandler } from './handler/handler';
export type * from './options';
