// Requests to the public API. A path may begin with `~`, which stands for the client's root.

import { announceChange } from "./load";
import type { Values } from "./types";

/** A problem document, or a request that got no answer. */
export class ApiError extends Error {
  constructor(
    readonly code: string,
    detail: string,
  ) {
    super(detail);
  }
}

export type Query = Record<string, string | number | boolean | string[] | null | undefined>;

export interface Versioned<T> {
  value: T;
  etag?: string;
}

/** A path with each value as one segment. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function withQuery(base: string, query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((it) => [name, String(it)]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value !== "")).toString();
  return text ? `${base}${base.includes("?") ? "&" : "?"}${text}` : base;
}

const unreachable = (): ApiError => new ApiError("unreachable", "the server cannot be reached");

export class Api {
  constructor(
    private readonly token: string,
    readonly client: string,
    private readonly onEnded: () => void,
  ) {}

  within(client: string): Api {
    return new Api(this.token, client, this.onEnded);
  }

  async get<T>(target: string, query: Query = {}): Promise<T> {
    return (await this.fetch("GET", withQuery(target, query))).json();
  }

  async versioned<T>(target: string): Promise<Versioned<T>> {
    const response = await this.fetch("GET", target);
    return { value: await response.json(), etag: response.headers.get("etag") ?? undefined };
  }

  /** A `POST` that changes nothing. */
  async ask<T>(target: string, body: Values): Promise<Versioned<T>> {
    const response = await this.fetch("POST", target, body);
    return { value: await response.json(), etag: response.headers.get("etag") ?? undefined };
  }

  post<T>(target: string, body: Values = {}, etag?: string): Promise<T> {
    return this.write("POST", target, body, etag);
  }

  put<T>(target: string, body: Values = {}, etag?: string): Promise<T> {
    return this.write("PUT", target, body, etag);
  }

  /** A `PUT` that replaces nothing. */
  async create<T>(target: string, body: Values): Promise<T> {
    try {
      return await this.write("PUT", target, body, undefined, { "if-none-match": "*" });
    } catch (error) {
      throw hasCode(error, "stale") ? new ApiError("already_exists", "this `name` or `key` is taken") : error;
    }
  }

  patch<T>(target: string, body: Values, etag?: string): Promise<T> {
    return this.write("PATCH", target, body, etag);
  }

  delete(target: string): Promise<void> {
    return this.write("DELETE", target);
  }

  async blob(target: string): Promise<Blob> {
    return (await this.fetch("GET", target)).blob();
  }

  /** Saves the answer as a file, under the server's name for it or else `name`. */
  async download(target: string, name: string, body?: Values): Promise<void> {
    const response = await this.fetch(body ? "POST" : "GET", target, body);
    const disposition = response.headers.get("content-disposition") ?? "";
    const [, encoded] = /filename\*=UTF-8''([^;]+)/.exec(disposition) ?? [];
    const [, plain] = /filename="([^"]+)"/.exec(disposition) ?? [];
    const link = document.createElement("a");
    link.download = encoded ? decodeURIComponent(encoded) : (plain ?? name);
    link.href = URL.createObjectURL(await response.blob());
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  /** Not by `fetch`, which does not say how much has been sent. */
  upload<T>(target: string, file: File, onProgress: (share: number) => void, headers: Values = {}): Promise<T> {
    return new Promise((resolve, reject) => {
      const request = new XMLHttpRequest();
      request.open("POST", this.url(target));
      request.responseType = "json";
      const all = { authorization: `Bearer ${this.token}`, "content-type": "application/octet-stream", ...headers };
      for (const [name, value] of Object.entries(all)) request.setRequestHeader(name, value);
      request.upload.addEventListener("progress", (event) => onProgress(event.loaded / event.total));
      request.addEventListener("error", () => reject(unreachable()));
      request.addEventListener("load", () =>
        request.status < 300 ? resolve(request.response) : reject(this.refusal(request.status, request.response)),
      );
      request.send(file);
    });
  }

  /** Calls `onEvents` whenever a stream brings any, until it ends. */
  async watch(target: string, signal: AbortSignal, onEvents: () => void): Promise<void> {
    const response = await this.fetch("GET", target, undefined, { accept: "text/event-stream" }, signal);
    // Some may have come before the stream began.
    onEvents();
    const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      if (piece.value.includes("data:")) onEvents();
    }
  }

  /** Relative, as the server may lie below a path of a proxy. */
  url(target: string): string {
    return target.replace(/^~/, path`/v1/clients/${this.client}`).slice(1);
  }

  private async write<T>(method: string, target: string, body?: Values, etag?: string, more?: Values): Promise<T> {
    const response = await this.fetch(method, target, body, { ...(etag && { "if-match": etag }), ...more });
    const text = await response.text();
    announceChange();
    return text ? JSON.parse(text) : (undefined as T);
  }

  private async fetch(method: string, target: string, body?: Values, more?: Values, signal?: AbortSignal) {
    const headers = {
      authorization: `Bearer ${this.token}`,
      ...(body && { "content-type": "application/json" }),
      ...more,
    };
    const request = { method, headers, body: body && JSON.stringify(body), signal, cache: "no-store" } as const;
    const response = await fetch(this.url(target), request).catch(() => Promise.reject(unreachable()));
    if (response.ok) return response;
    throw this.refusal(response.status, await response.json().catch(() => null));
  }

  private refusal(status: number, problem: Values | null): ApiError {
    if (problem?.code === "unauthenticated") this.onEnded();
    return new ApiError(problem?.code ?? "unreachable", problem?.detail ?? `the server has answered ${status}`);
  }
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof ApiError && codes.includes(error.code);
}
