package service

import (
	"context"
	"slices"
	"strings"
)

// dependencies is OpenRC's cache of what the scripts say of each other: for each service, its lists by their names.
func (o *openRC) dependencies() map[string]map[string][]string {
	text, _ := o.host.ReadFile(openRCState + "/deptree") // without it, no tie is known
	all := map[string]map[string][]string{}
	lists := map[string][]string{}
	for line := range strings.Lines(string(text)) {
		// Such as depinfo_3_service='web', and then depinfo_3_ineed_0='db'.
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		switch words, name := strings.Split(key, "_"), strings.Trim(value, "'"); {
		case len(words) < 3:
		case words[2] == "service":
			lists = map[string][]string{}
			all[name] = lists
		default:
			lists[words[2]] = append(lists[words[2]], name)
		}
	}
	return all
}

// tied counts a need of a provided name, such as net, as the weaker tie: another script may provide it too.
func (o *openRC) tied(_ context.Context, service string, kind tie) (names []string) {
	all := o.dependencies()
	switch own := all[service]; kind {
	case neededBy:
		return own["needsme"]
	case followedBy:
		for _, provided := range own["iprovide"] {
			names = append(names, all[provided]["needsme"]...)
		}
	case refersTo:
		for _, name := range slices.Concat(own["ineed"], own["iwant"], own["iuse"]) {
			names = append(append(names, name), all[name]["providedby"]...)
		}
	}
	return names
}

func (o *openRC) running(context.Context) ([]string, error) {
	names := []string{}
	for _, state := range []string{"started", "starting", "inactive"} {
		marked, _ := o.host.List(openRCState + "/" + state) // OpenRC makes the directories as it needs them
		names = append(names, marked...)
	}
	return names, nil
}

// await has nothing to do, as rc-service returns when all that it moves is done.
func (*openRC) await(context.Context, []string) {}
