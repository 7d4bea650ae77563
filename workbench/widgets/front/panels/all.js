// The views beside the listing, in the order of their tabs.

import { ChainPanel } from "./chain.js";
import { CountsPanel } from "./counts.js";
import { EncodingsPanel } from "./encodings.js";
import { HistogramPanel } from "./histogram.js";
import { LayoutPanel } from "./layout.js";
import { MemoryPanel } from "./memory.js";
import { SchedulePanel } from "./schedule.js";
import { SourcePanel } from "./source.js";
import { StepsPanel } from "./steps.js";

export const PANELS = [
  ChainPanel,
  LayoutPanel,
  EncodingsPanel,
  MemoryPanel,
  SourcePanel,
  StepsPanel,
  CountsPanel,
  HistogramPanel,
  SchedulePanel,
];
