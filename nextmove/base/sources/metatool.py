"""MetaTool (HowieHwong/MetaTool, MIT; model-labelled): queries for 199 plugins, and some that none on offer serves."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

from nextmove.base.sources.pool import SIZES, Pool
from nextmove.base.sources.records import records, task_of
from nextmove.base.sources.requests import MadeCall, served
from nextmove.base.sources.results import made_up_result
from nextmove.base.written.phrases import Voice
from nextmove.conversation.events import Event, Tool
from nextmove.data.episodes import Episode

_QUERIES_A_TOOL = 10  # a few tools have most of the queries
_SIZES = [size for size in SIZES if size <= 10]  # the lists without the right tool have 10, and size must not tell
# These could serve almost any query, so they are never offered as wrong.
_GENERAL = (
    "search internetSearch jini total_query_meta_search_engine MixerBox_WebSearchG_web_search metaphor_search_api"
)
_GENERAL += " universal Zapier aiAgents ai_council web_requests"
_KIN = (
    "ResearchFinder ResearchHelper",
    "TripTool TripAdviceTool",
    "ProductSearch ShoppingAssistant ProductComparison Review Discount tira copilot",
    "URLTool PDF&URLTool web_scraper SummarizeAnything_pr ChatOCR",
    "SEOTool seoanalysis bramework keywordexplorer",
    "VideoSummarizeTool video_highlight SummarizeAnything_pr",
    "NotesTool MemoryTool DataRetrievalTool reflect_notes",
    "PolishTool rephrase copywriter",
    "create_qr_code qreator",
    "StrologyTool Horoscopes_by_Inner_Self",
    "FinanceTool portfoliopilot QuiverQuantitative Magnetis",
    "MediaTool what_to_watch",
    "NASATool stellarexplorer",
    "MapTool ApexMap",
    "RestaurantBookingTool local",
    "speak MixerBox_Translate_AI_language_tutor",
    "CompanyInfoTool clearbit_integration",
    "SSH AutoInfra1",
    "CTCP clinical_trial_radar",
    "heygen Visla",
    "DietTool recipe_retrieval shimmer_daily",
)


def episodes(data: Path) -> Iterator[Episode]:
    folder, rng = data / "tool-choice" / "metatool", Random("metatool")
    tools = {each["name"]: Tool(each["name"], each["description"]) for each in records(folder / "tools.jsonl.gz")}
    pool = Pool((tool for name, tool in tools.items() if name not in _GENERAL.split()), [*map(str.split, _KIN)])
    absent = records(folder / "reliability.jsonl.gz")

    queries = defaultdict(list)
    for each in records(folder / "single_tool.jsonl.gz"):
        queries[each["Tool"]].append(each["Query"])
    wanted = {
        query: [name] for name, own in queries.items() for query in rng.sample(own, min(len(own), _QUERIES_A_TOOL))
    }
    wanted |= {each["query"]: [each["tool"]] for each in absent}  # so that only the catalog tells the two apart
    wanted |= {each["query"]: each["tool"] for each in records(folder / "multi_tool.jsonl.gz")}
    for number, (query, names) in enumerate(wanted.items()):
        if right := [tools[name] for name in names if name in tools]:
            steps = [MadeCall(tool, {}, made_up_result({}, rng)) for tool in right]
            yield from served(f"metatool/{number}", query, steps, pool.offer(right, query, rng, _SIZES), rng)

    for number, each in enumerate(absent):
        names = re.findall(r"^\d+\. tool name: (.+?), tool description", each["action_prompt"], re.MULTILINE)
        listed = [pool.tools[name] for name in dict.fromkeys(names) if name in pool.tools and name != each["tool"]]
        offered = tuple(rng.sample(listed, min(len(listed), rng.choice(_SIZES))))
        yield _replied(f"absent-{number}", each["query"], Voice("en", rng).say("cannot"), offered)
    for number, each in enumerate(records(folder / "awareness.jsonl.gz")):
        if each["label"] == "negative":
            offered = pool.offer([], each["query"], rng, _SIZES)
            yield _replied(f"needless-{number}", each["query"], Voice("en", rng).say("answer"), offered)


def _replied(name: str, query: str, reply: str, tools: tuple[Tool, ...]) -> Episode:
    return Episode(f"metatool/{name}", task_of("metatool", query), (Event("user", query), Event("reply", reply)), tools)
