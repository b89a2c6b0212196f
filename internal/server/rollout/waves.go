package rollout

// waveSize is the most machines of a ring that the next wave may hold, once that many have applied.
func waveSize(applied int) int { return max(1, 4*applied) }
