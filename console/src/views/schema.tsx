// The input for a value, from its JSON Schema or else from what it is now.

import { inWords } from "../messages";
import type { Values } from "../types";
import { group, rows } from "../ui/composite";
import type { Field } from "../ui/form";
import { type Input, area, bytes, check, choice, json, lines, number, seconds, text } from "../ui/inputs";

const schemaOf = (value: unknown): Values =>
  Array.isArray(value) ? { type: "array", items: schemaOf(value[0]) } : { type: typeof value };

function fieldsOf(schema: Values): Field[] {
  return Object.entries<Values>(schema.properties).map(([name, it]) => {
    const [label, required] = [it.title ?? inWords(name), schema.required?.includes(name)];
    return { name, label, required, hint: it.description, input: inputFor(name, it) };
  });
}

export function inputFor(name: string, given: unknown, value?: unknown): Input {
  const schema: Values = (given as Values)?.type || (given as Values)?.enum ? (given as Values) : schemaOf(value);
  if (schema.enum) return choice(schema.enum.map((it: unknown) => [it, String(it)]));
  switch (
    [schema.type]
      .flat()
      .filter((it) => it !== "null")
      .join()
  ) {
    case "boolean":
      return check;
    case "integer":
    case "number":
      return name.endsWith("_seconds")
        ? seconds
        : name.endsWith("_bytes")
          ? bytes
          : number({ min: schema.minimum, max: schema.maximum });
    case "string":
      return name === "text" || name === "html" || String(value).includes("\n") ? area(6) : text();
    case "array":
      if (schema.items?.properties) return rows(fieldsOf(schema.items));
      return schema.items?.type === "string"
        ? lines()
        : /integer|number/.test(schema.items?.type)
          ? lines(JSON.parse)
          : json;
    case "object":
      return schema.properties ? group(fieldsOf(schema)) : json;
    default:
      return json;
  }
}
