// The API's types, by the names that its OpenAPI document gives them.

import type { components } from "../generated/openapi";

export type Schemas = components["schemas"];

export interface Page<T> {
  items: T[];
  next_cursor?: string | null;
}

/** A JSON object that a form fills in. The server checks its shape. */
export type Values = Record<string, any>;
