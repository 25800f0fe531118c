// What wasmcmd offers, as the component model spells it. Use it through wasmcmd.ts.
declare module "wasmcmd:plugin/context@0.1.0" {
  export type Side = { tag: string; val?: boolean | number | string } | null | undefined;
  export function changes(): { path: string; before: Side; after: Side }[];
  export function proposed(): string | null | undefined;
  export function settings(): string;
  export function target(): { kind: string; name: string; project: string; stack: string };
  export function log(message: string): void;
}

// Each of these writes to the log.
declare const console: Record<"debug" | "error" | "info" | "log" | "warn", (...values: unknown[]) => void>;
