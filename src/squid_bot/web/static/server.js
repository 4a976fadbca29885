// Requests, with the token. It is sent as a header and never as a cookie, which other ports of this host would get too.

const PATIENCE_MS = 10_000; // before silence counts as a lost connection

export function ask(address, options = {}, token = localStorage.token) {
  const headers = { ...options.headers, Authorization: `Bearer ${token ?? ""}` };
  return fetch(address, { ...options, headers, redirect: "follow", mode: "same-origin" });
}

export const hasToken = () => Boolean(localStorage.token);

// Whether it was right. A wrong one, as from an old link, must not replace one that works.
export async function offerToken(text) {
  const token = text.trim().split("#token=").pop();
  if (!/^[\w-]+$/.test(token)) return false;
  const reply = await ask(location.pathname, { method: "OPTIONS" }, token);
  const isRight = ![401, 403].includes(reply.status);
  if (isRight) localStorage.token = token;
  return isRight;
}

// A page may be slow to make, so the server is asked for something that never is.
export async function isReachable() {
  try {
    return (await fetch(import.meta.url, { method: "HEAD", signal: AbortSignal.timeout(PATIENCE_MS) })).ok;
  } catch {
    return false;
  }
}
