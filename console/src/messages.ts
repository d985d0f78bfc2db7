// The server's messages, for all that the account page shows. What only the console has is in English.

import type english from "../../crates/api/src/language/en.json";
import { ApiError } from "./api";
import type { Schemas } from "./types";

export type MessageKey = keyof typeof english;

/** The codes whose messages are right wherever they come from. */
const TRANSLATED = /^(password_|wrong_password|invalid_code|\w+_passkeys?$|no_host_name|unreachable)/;

/** Those that are needed when the server gives none. */
let messages: Record<string, string> = {
  "ui.loading": "Loading…",
  "ui.try_again": "Try again",
};

let tags: string[] = [];

export function setMessages(appearance: Schemas["Appearance"]): void {
  [document.documentElement.lang, messages, tags] = [appearance.language, appearance.messages, appearance.languages];
}

/** What a language calls itself, if the browser knows its tag. */
function ownName(tag: string): string {
  try {
    return capitalized(new Intl.DisplayNames(tag, { type: "language" }).of(tag) ?? tag);
  } catch {
    return tag;
  }
}

/** Those that the server has messages in, with their names. */
export const languages = (): [string, string][] => tags.map((tag) => [tag, ownName(tag)]);

export const messageKeys = (): [string, string][] => Object.entries(messages);

export function fill(text: string, values: Record<string, string | number>): string {
  return text.replace(/{{\s*(\w+)\s*}}/g, (whole, name: string) => String(values[name] ?? whole));
}

export function t(key: MessageKey, values: Record<string, string | number> = {}): string {
  return fill(messages[key] ?? key, values);
}

/** An error, as a sentence. */
export function describe(error: unknown): string {
  const translated = error instanceof ApiError && TRANSLATED.test(error.code) && messages[`error.${error.code}`];
  const detail = (error instanceof Error ? error.message : String(error)).replaceAll("`", "");
  return translated || capitalized(detail).replace(/\.?$/, ".");
}

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** A name of the API, such as `total_cents`, as a label. */
export const inWords = (name: string): string => capitalized(name.replace(/[_-]/g, " "));

export const count = (number: number): string => number.toLocaleString(document.documentElement.lang);

export function size(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${count(Number((bytes / 1024 ** power).toFixed(1)))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
