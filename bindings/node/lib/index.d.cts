/// <reference lib="esnext.disposable" />

/** A sandbox with one bash in it. Calls run off the event loop, one at a time, in the order that they were made. */
export declare class Shell implements Files, AsyncDisposable {
  private constructor();
  /** By default the shell reaches no host file, no network and no host variable. */
  static create(config?: ShellConfig): Promise<Shell>;

  /** Runs a script. A command that fails is a status, not a rejection. State lasts to the next run. */
  run(command: string, options: RunOptions & { encoding: "bytes" }): Promise<Output<Uint8Array>>;
  run(command: string, options?: RunOptions & { encoding?: "utf8" }): Promise<Output>;
  /** Stops the current run and those that wait their turn. Each resolves with `limit: "cancelled"`. */
  cancel(): void;

  /** Sets a variable and exports it. */
  setEnv(key: string, value: string): Promise<void>;
  getEnv(key: string): Promise<string | null>;
  readFile(path: string): Promise<Uint8Array>;
  writeFile(path: string, content: Uint8Array): Promise<void>;
  removeFile(path: string): Promise<void>;
  listFiles(path: string): Promise<FileInfo[]>;
  /** The settings that the shell was made with, deeply frozen and without any secret. */
  config(): Promise<ShellConfigSnapshot>;

  /** The names of the commands that are not builtins, sorted. */
  commands(): Promise<string[]>;
  /** Adds a command, or replaces one. All of standard input is read before it is called, unless `stdin` is false. */
  register(name: string, handler: CommandHandler, options?: { stdin?: boolean }): Promise<void>;

  /** The present files, variables, functions and directory. It copies no file. */
  snapshot(): Promise<Snapshot>;
  /** Goes back to a snapshot of this shell or of a fork. What was written to a direct bind stays. */
  restore(snapshot: Snapshot): Promise<void>;
  /** A shell that starts as this one is. Only direct binds are still shared. */
  fork(): Promise<Shell>;
  /** What `commit` would write or, with `since`, what differs from that snapshot anywhere in the sandbox. */
  changes(since?: Snapshot): Promise<Change[]>;
  /** What `commit` would write, as a unified diff. */
  diff(): Promise<string>;
  /** Writes the changes in copy and overlay binds to the host, or rejects with `ConflictError` and writes none. */
  commit(): Promise<Change[]>;

  /** Cancels any run and frees the sandbox. Later calls reject. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

export interface Files {
  readFile(path: string): Promise<Uint8Array>;
  /** Creates or replaces a file, and creates its missing parents. */
  writeFile(path: string, content: Uint8Array): Promise<void>;
  /** Removes a file, but not a directory. */
  removeFile(path: string): Promise<void>;
  /** The entries of a directory, sorted by name. */
  listFiles(path: string): Promise<FileInfo[]>;
}

export interface ShellConfig {
  binds?: readonly BindConfig[];
  credentials?: readonly CredConfig[];
  allowedUrls?: readonly string[];
  env?: Readonly<Record<string, string>>;
  umask?: number;
  /** Seconds for each run. The default is 30. */
  timeout?: number;
  limits?: ShellLimits;
  /** A TOML file that is read first. The lists and `env` add to it, and the other settings replace its own. */
  configFile?: string;
  /** With `listed`, the default, only allowed URLs and those with a credential are reachable. */
  network?: "listed" | "public";
}

/** `direct` is live in both directions, `copy` is read at once, and `overlay` keeps writes in memory. */
export type BindMode = "direct" | "copy" | "overlay";

export interface BindConfig {
  source: string;
  destination: string;
  /** The default is `direct`. */
  mode?: BindMode;
  readonly?: boolean;
}

/** A bearer token for the requests under `url`. Give exactly one of `token` and `envVar`. */
export interface CredConfig {
  url: string;
  token?: string;
  envVar?: string;
}

/** Sizes are in bytes. */
export interface ShellLimits {
  maxOutput?: number;
  maxFileSize?: number;
  maxFds?: number;
  maxBgJobs?: number;
  maxPipeline?: number;
  maxInput?: number;
  maxInodes?: number;
  maxDepth?: number;
  maxMemory?: number;
}

export interface RunOptions {
  stdin?: string | Uint8Array;
  /** Seconds, in place of the shell's timeout. */
  timeout?: number;
  /** Stops the script, and rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Gets the output as it is written, and the result then has none. If it throws, the run stops and rejects. */
  onOutput?: (channel: "stdout" | "stderr", data: Uint8Array) => void;
}

/** In text, bytes that are not UTF-8 are U+FFFD. */
export interface Output<Data = string> {
  status: number;
  stdout: Data;
  stderr: Data;
  /** What cut the run short. */
  limit?: keyof ShellLimits | "timeout" | "cancelled" | "processes" | "internalError";
}

export interface FileInfo {
  name: string;
  isDir: boolean;
  /** Absent for a directory. */
  size?: number;
}

export interface Change {
  path: string;
  kind: "added" | "removed" | "modified";
  isDir: boolean;
}

export interface Snapshot {
  readonly [Symbol.toStringTag]: "Snapshot";
}

/** One call of a registered command. Its file operations start from `cwd`. */
export interface Command extends Files {
  name: string;
  /** Without the name. */
  args: string[];
  stdin: Uint8Array;
  cwd: string;
  /** The exported variables. */
  env: Record<string, string>;
}

/** Standard output, a status, or all three. */
export type CommandResult =
  | string
  | Uint8Array
  | number
  | { stdout?: string | Uint8Array; stderr?: string | Uint8Array; status?: number }
  | void;

export type CommandHandler = (command: Command) => CommandResult | Promise<CommandResult>;

export interface ShellConfigSnapshot {
  readonly binds: readonly BindInfo[];
  readonly credentials: readonly CredInfo[];
  readonly allowedUrls: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly umask: number;
  readonly timeout: number;
  readonly limits: LimitsInfo;
  readonly network: "listed" | "public";
}

export type BindInfo = Readonly<Required<BindConfig>>;
export type LimitsInfo = Readonly<Required<ShellLimits>>;

export interface CredInfo {
  readonly url: string;
  readonly kind: "bearer" | "query";
  readonly methods: readonly string[];
  readonly param: string | null;
  readonly envVar: string | null;
  readonly fromLiteral: boolean;
}

export type ShellErrorCode = "ENOENT" | "EACCES" | "EFBIG" | "ECONFLICT" | "EOTHER";

/** A file operation failed on `path`. */
export declare class ShellError extends Error {
  constructor(message: string, options?: { path?: string });
  readonly path: string;
  readonly code: ShellErrorCode;
}

export declare class NotFoundError extends ShellError {
  readonly code: "ENOENT";
}

export declare class PermissionDeniedError extends ShellError {
  readonly code: "EACCES";
}

/** `maxFileSize`, `maxInodes` or `maxMemory` would be exceeded. */
export declare class FileTooLargeError extends ShellError {
  readonly code: "EFBIG";
}

/** `commit` wrote nothing, because `paths` have changed on the host too. */
export declare class ConflictError extends ShellError {
  readonly code: "ECONFLICT";
  readonly paths: readonly string[];
}
