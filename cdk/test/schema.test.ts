import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { PROPERTY_RULES, type Rule } from '../src/validate';
import { blueGreen, converted, only, REGISTRY } from './fixtures';

interface Shape {
  $ref?: string;
  type?: string;
  enum?: string[];
  minimum?: number;
  maximum?: number;
  maxLength?: number;
  required?: string[];
  items?: Shape;
  properties?: Record<string, Shape>;
}

const schema = JSON.parse(readFileSync(join(__dirname, '../../schema/delta-ecs-service.json'), 'utf8')) as {
  typeName: string;
  properties: Record<string, Shape>;
  definitions: Record<string, Shape>;
  writeOnlyProperties: string[];
};

const optionName = (property: string) => property.charAt(0).toLowerCase() + property.slice(1);

/** A part of the schema, written as the rule that its option should have. */
function asRule(reference: Shape): Rule {
  const shape = reference.$ref ? schema.definitions[reference.$ref.replace('#/definitions/', '')] : reference;
  assert.ok(shape, `${String(reference.$ref)} is not defined`);
  const { type, minimum, maximum, maxLength, required, items, properties } = shape;
  const members = properties && Object.entries(properties).map(([name, member]) => [optionName(name), asRule(member)]);
  const rule = {
    ...{ type, minimum, maximum, maxLength, enum: shape.enum, required: required?.map(optionName) },
    items: items && asRule(items),
    properties: members && (Object.fromEntries(members) as unknown),
  };
  return JSON.parse(JSON.stringify(rule)) as Rule;
}

test("the options are the schema's extra properties, with the same members, types, choices and limits", () => {
  // Our extra properties are the write-only ones, but for a native one and the one that `migration` sets.
  const extras = schema.writeOnlyProperties.map((pointer) => pointer.replace('/properties/', ''));
  const wanted = Object.entries(schema.properties).filter(
    ([name]) => extras.includes(name) && !['ForceNewDeployment', 'AdoptExisting'].includes(name),
  );
  assert.deepEqual(
    { type: 'object', properties: PROPERTY_RULES },
    asRule({ type: 'object', properties: Object.fromEntries(wanted) }),
  );
});

test("an adopted service has the schema's type name, and only its properties", () => {
  const template = converted((stack) => blueGreen(stack, { serviceName: 'web' }), {
    form: 'registry',
    migration: 'adopt',
    taskDefinitionOwner: 'pipeline',
  });
  assert.equal(schema.typeName, REGISTRY);
  const unknown = Object.keys(only(template, schema.typeName).Properties).filter(
    (name) => !(name in schema.properties),
  );
  assert.deepEqual(unknown, []);
});
