import { type VNode, render } from "preact";
import { useMemo, useState } from "preact/hooks";

import { Account } from "./account/account";
import { Api } from "./api";
import { useLoad } from "./load";
import { setMessages } from "./messages";
import type { Session } from "./place";
import { isAccountPage, leaveToSignIn, signIn } from "./sign-in";
import "./style.css";
import type { Schemas } from "./types";
import { Overlays } from "./ui/overlays";
import { Loaded, Problem } from "./ui/status";
import { Console } from "./views/console";

async function languagesOf(api: Api): Promise<string> {
  if (!isAccountPage) return "en";
  const { locale } = await api.get<Schemas["User"]>("/v1/me/profile");
  return [locale ?? [], navigator.languages].flat().join(" ");
}

function SignedIn({ api, actAs, helperToken }: Pick<Session, "api" | "actAs" | "helperToken">): VNode {
  const session = useLoad("session", async (): Promise<Session> => {
    const [me, appearance] = await Promise.all([
      api.get<Schemas["Identity"]>("/v1/me"),
      languagesOf(api).then((languages) => api.get<Schemas["Appearance"]>("/v1/me/appearance", { languages })),
    ]);
    setMessages(appearance);
    return { api, me, appearance, actAs, helperToken };
  });
  return (
    <Loaded from={session}>{(it) => (isAccountPage ? <Account session={it} /> : <Console session={it} />)}</Loaded>
  );
}

function Root({ token }: { token: string }): VNode {
  const [helperToken, actAs] = useState<string>();
  const api = useMemo(() => new Api(helperToken ?? token, "", () => actAs(undefined)), [helperToken]);
  return (
    <>
      <SignedIn key={helperToken} api={api} actAs={actAs} helperToken={helperToken} />
      <Overlays />
    </>
  );
}

const root = document.getElementById("root")!;
signIn().then(
  (token) => token && render(<Root token={token} />, root),
  (error: unknown) => render(<Problem error={error} retry={() => leaveToSignIn()} />, root),
);
