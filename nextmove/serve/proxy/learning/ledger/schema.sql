-- Format 1 of the proxy's folder. Times are Unix seconds. `bill` is in dollars, and NULL where a price is unknown.
-- `weight` is the same bill in plain input tokens, at the usual ratios of prices.

CREATE TABLE facts (name TEXT PRIMARY KEY, value);

CREATE TABLE agents (
    id TEXT PRIMARY KEY,
    drifted REAL NOT NULL DEFAULT 0,  -- nothing from before is learned from
    trained REAL NOT NULL DEFAULT 0,  -- when the latest training took its episodes
    examples INTEGER NOT NULL DEFAULT 0,  -- how many it took
    failures INTEGER NOT NULL DEFAULT 0,  -- of training, in a row
    failure TEXT NOT NULL DEFAULT '',
    busy INTEGER NOT NULL DEFAULT 0,  -- a training or a replay is running
    retry REAL NOT NULL DEFAULT 0  -- no training before this
);

CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    agent TEXT REFERENCES agents ON DELETE CASCADE,  -- NULL for one that was given on the command line
    name TEXT NOT NULL,
    folder TEXT NOT NULL,  -- relative to the proxy's folder, or absolute
    retired INTEGER NOT NULL DEFAULT 0  -- by `nextmove restore`, so it is not tried again
);

CREATE TABLE trained_tasks (
    model INTEGER REFERENCES models ON DELETE CASCADE,
    task TEXT,
    PRIMARY KEY (model, task)
) WITHOUT ROWID;

-- An agent with one exact catalog and one LLM. A model has to pay in each setup before it answers there.
CREATE TABLE setups (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    llm TEXT NOT NULL,
    names TEXT NOT NULL,  -- JSON, as are the next four
    tools TEXT NOT NULL,
    reads TEXT NOT NULL DEFAULT '[]',
    prices TEXT,
    served TEXT NOT NULL DEFAULT '[]',  -- the LLMs that replies have named
    seen REAL NOT NULL,
    model INTEGER REFERENCES models,
    previous INTEGER REFERENCES models,
    answering INTEGER NOT NULL DEFAULT 0,
    since REAL NOT NULL DEFAULT 0,  -- the latest promotion, from which audits count
    cause TEXT NOT NULL DEFAULT '',  -- why it is not answering, where an earlier setup or model was
    stage TEXT NOT NULL DEFAULT 'recording',
    waiting TEXT NOT NULL DEFAULT '',
    obstacle TEXT NOT NULL DEFAULT '',  -- the latest reason why a request could not have been answered
    -- The meter, which outlasts the episodes.
    requests INTEGER NOT NULL DEFAULT 0,
    obstructed INTEGER NOT NULL DEFAULT 0,
    unmetered INTEGER NOT NULL DEFAULT 0,
    episodes INTEGER NOT NULL DEFAULT 0,
    turns INTEGER NOT NULL DEFAULT 0,
    answered INTEGER NOT NULL DEFAULT 0,
    plain REAL NOT NULL DEFAULT 0,
    read REAL NOT NULL DEFAULT 0,
    written REAL NOT NULL DEFAULT 0,
    written_long REAL NOT NULL DEFAULT 0,
    output REAL NOT NULL DEFAULT 0,
    bill REAL,
    spared_read REAL NOT NULL DEFAULT 0,  -- estimated tokens of the turns that were answered
    spared_output REAL NOT NULL DEFAULT 0,
    added_plain REAL NOT NULL DEFAULT 0,  -- and of the inserted calls and their results, in later prompts
    added_read REAL NOT NULL DEFAULT 0
);

CREATE TABLE episodes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,  -- the client's, which several threads may share, or a random one
    setup TEXT NOT NULL REFERENCES setups ON DELETE CASCADE,
    task TEXT NOT NULL DEFAULT '',  -- a keyed hash
    arm TEXT NOT NULL DEFAULT '',
    began REAL NOT NULL,
    seen REAL NOT NULL,
    asked BLOB,  -- a keyed hash of the latest request's history
    answer BLOB,  -- and one of its answer
    position INTEGER NOT NULL DEFAULT 0,  -- of that answer among the stored events
    replied INTEGER NOT NULL DEFAULT 0,  -- that answer made no call
    turns INTEGER NOT NULL DEFAULT 0,
    answered INTEGER NOT NULL DEFAULT 0,
    size INTEGER NOT NULL DEFAULT 0,  -- of its text
    whole INTEGER NOT NULL DEFAULT 1,  -- no text was left out
    bill REAL DEFAULT 0,
    weight REAL DEFAULT 0,  -- NULL once a reply had no usage
    success INTEGER
);
CREATE INDEX episodes_by_history ON episodes (asked);
CREATE INDEX episodes_by_name ON episodes (name);
CREATE INDEX episodes_by_setup ON episodes (setup, arm);
CREATE INDEX episodes_by_age ON episodes (seen);

-- Consecutive events of an episode: one answer, or what came before it.
CREATE TABLE parts (
    episode INTEGER REFERENCES episodes ON DELETE CASCADE,
    position INTEGER,
    events TEXT NOT NULL,
    teaches INTEGER NOT NULL,  -- a whole answer of the LLM, seen by the proxy, where the gate could have acted
    usage TEXT,
    PRIMARY KEY (episode, position)
);

CREATE TABLE inserted (
    episode INTEGER REFERENCES episodes ON DELETE CASCADE,
    turn INTEGER,
    at REAL NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    PRIMARY KEY (episode, turn)
);
CREATE INDEX inserted_by_age ON inserted (at);

-- What a model would have saved in an ungated episode.
CREATE TABLE replays (
    episode INTEGER REFERENCES episodes ON DELETE CASCADE,
    model INTEGER REFERENCES models ON DELETE CASCADE,
    turns INTEGER NOT NULL,  -- that the episode had then
    tried INTEGER NOT NULL,  -- the turns where it could have acted
    saved INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    needless INTEGER NOT NULL,
    wrong_writes INTEGER NOT NULL,
    weight REAL NOT NULL,
    weight_saved REAL NOT NULL,
    bill REAL,
    bill_saved REAL,
    PRIMARY KEY (episode, model)
);
