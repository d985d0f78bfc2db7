// Where a view is: who has signed in, in which client, and what they may do there.

import { createContext } from "preact";
import { useContext } from "preact/hooks";

import type { Api } from "./api";
import { type Loading, useLoad } from "./load";
import type { Schemas } from "./types";

/** In place of a resource, for what is not about one record. */
export const WHOLE_CLIENT = "";

export interface Session {
  api: Api;
  me: Schemas["Identity"];
  appearance: Schemas["Appearance"];
  /** Goes on with the token of a user whom one helps or, without one, as oneself. */
  actAs: (token?: string) => void;
  helperToken?: string;
}

export interface Place extends Session {
  allowed: Schemas["AllowedOperations"];
  /** Without a `resource`, whether it is allowed on any. The server has the last word. */
  may: (address: string, resource?: string) => boolean;
  link: (...segments: string[]) => string;
}

export const PlaceContext = createContext<Place>(undefined as never);

export const usePlace = (): Place => useContext(PlaceContext);

export async function enter(session: Session, client: string, root: string): Promise<Place> {
  const allowed = await session.api.get<Schemas["AllowedOperations"]>("/v1/me/operations", { within: client });
  const operations = new Map(allowed.items.map((it) => [it.address, it]));
  function may(address: string, resource?: string) {
    const operation = operations.get(address);
    if (!operation?.resources || resource === undefined) return Boolean(operation);
    const covers = (it: string) => `${resource}/`.startsWith(it.startsWith("users/grp_") ? "users/" : `${it}/`);
    return operation.resources.some(covers);
  }
  return {
    ...session,
    api: session.api.within(client),
    allowed,
    may,
    link: (...segments) => [root, ...segments].join("/"),
  };
}

export function useGet<T>(target: string): Loading<T> {
  const { api } = usePlace();
  return useLoad(api.url(target), () => api.get<T>(target));
}
