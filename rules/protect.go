package rules

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/callgate/callgate/classify"
)

// protect refuses a call that could remove the firewall, or that reaches
// credentials through a link. It reports whether the call names a folder on this disk.
func (j *judge) protect() (namesFolder bool) {
	j.host = j.host.remembering()
	host := j.host
	refuse := func(t classify.Target, why string) {
		j.refuse(BarrierProtected, nil, fmt.Sprintf("the argument %q %s", t.Argument, why))
	}
	targets := slices.Clip(j.call.Paths)
	for _, t := range j.call.URLs {
		if host.namesPort(t.Value) || j.policy.namesInbox(t.Value) {
			refuse(t, "points at the approver's inbox")
			return false
		} else if isFileURI(t.Value) {
			targets = append(targets, t)
		}
	}
	var hardLinks []hardLink
	judged := map[classify.Target]bool{}
	for _, t := range targets {
		for _, place := range host.meanings(t.Value) {
			key := classify.Target{Value: place, Removed: t.Removed}
			if judged[key] {
				continue
			}
			judged[key] = true
			why := host.protects(place, t.Removed)
			if j.Writes && len(targets) > 1 && isClientFolder(pathKey(place)) { // a copy or a link would bring the config with it
				why = "points at the folder of an MCP client's config"
			}
			if why != "" {
				refuse(t, why)
				return false
			}
			if !strings.HasSuffix(place, t.Value) && j.policy.classifier.IsCredential(place) {
				j.leadsToCredentials(t.Argument)
				return false
			}
			if t.Removed && host.holdsClientConfig != nil && isAbsolute(place) && host.state(place).folder {
				if !j.maySearch() {
					return false
				} else if host.holdsClientConfig(place) {
					refuse(t, "would move or delete a folder that holds an MCP client's config, or is too large to search for one")
					return false
				}
			}
			state := host.resolved(place)
			if namesFolder = namesFolder || state.folder; state.hardLinked {
				hardLinks = append(hardLinks, hardLink{t.Argument, place, state.id})
			}
		}
	}
	if hardLinks != nil && j.maySearch() {
		j.protectOtherNames(hardLinks)
	}
	return namesFolder
}

// maySearch refuses the call if whoever asks cannot wait for a search of folders.
func (j *judge) maySearch() bool {
	if j.facts.Postponed == nil {
		return true
	}
	*j.facts.Postponed = true
	j.refuse(BarrierProtected, nil, "the folders that it depends on have not been searched")
	return false
}

func (j *judge) leadsToCredentials(argument string) {
	j.raise(classify.Finding{Class: classify.ClassForbidden, Risk: classify.RiskForbidden, Areas: classify.AreaCredentials,
		Reason: fmt.Sprintf("the argument %q leads to a file that holds credentials", argument)})
}

func (j *judge) mayReachCredentials(reason string) {
	j.raise(classify.Finding{Class: classify.ClassSensitive, Areas: classify.AreaCredentials, Reason: reason})
}

// protectOtherNames judges hard links as the guarded files that they are.
func (j *judge) protectOtherNames(links []hardLink) {
	s := j.host.otherNames(j.policy.classifier)
	switch t, other := s.otherName(links); {
	case other != "" && j.policy.classifier.IsCredential(other):
		j.leadsToCredentials(t.argument)
	case other != "":
		j.refuse(BarrierProtected, nil, fmt.Sprintf("the argument %q is a hard link to one of Callgate's files, or to a client's config", t.argument))
	case s.gaveUp:
		j.mayReachCredentials("it names a hard link, and the search for its other names could not be finished")
	}
}

// protectContents holds a search of folders that would read a file which no call may name.
func (j *judge) protectContents(sweep *classify.Sweep) {
	host := j.host.remembering()
	var places []string
	if sweep.Unplaced && sweep.Optional {
		places = slices.Clone(host.bases)
	} else if sweep.Unplaced { // most such tools search a service, not their working folder
		places = slices.Clone(host.given)
	}
	for _, t := range sweep.Paths {
		places = append(places, host.meanings(t.Value)...)
		for _, folder := range globFolders(t.Value) {
			places = append(places, host.meanings(folder)...)
		}
	}
	s := newSearch(host, j.policy.classifier)
	file, links := s.secretIn(places)
	if links != nil && !s.gaveUp {
		s = host.otherNames(j.policy.classifier)
		link, _ := s.otherName(links)
		file = link.path
	}
	if file != "" {
		j.trace("disk", file+" is in a folder that the call reads")
		j.mayReachCredentials(fmt.Sprintf("it reads inside every file of a folder that holds %q", filepath.Base(file)))
	} else if s.gaveUp {
		j.mayReachCredentials("it reads inside every file of a folder that could not be searched to the end for credentials")
	}
}

// globFolders returns where a glob that may match folders starts: as it is spelled,
// and after any ".." that follows a wildcard. One that ends in an extension is for files.
func globFolders(glob string) (folders []string) {
	const wildcards = "*?[{"
	if extension := path.Ext(glob); !strings.ContainsAny(glob, wildcards) || len(extension) > 1 && extension != ".d" && !strings.ContainsAny(extension, "*?") {
		return nil
	}
	for _, spelling := range []string{glob, path.Clean(glob)} {
		if i := strings.IndexAny(spelling, wildcards); i >= 0 {
			spelling = spelling[:strings.LastIndexAny(spelling[:i], `/\`)+1]
		}
		folders = append(folders, spelling)
	}
	return slices.Compact(folders)
}

func (p *Policy) namesInbox(address string) bool {
	_, host, _ := strings.Cut(normalURI(p.Inbox.URL), "://")
	host = strings.TrimSuffix(host, "/")
	return host != "" && strings.Contains(strings.ToLower(unescape(withoutBreaks(address))), host)
}

// meanings lists every place that a target may point at, for a server that trims
// it, decodes it, expands the home folder, or stops at a NUL.
func (h *Host) meanings(value string) (places []string) {
	lenient, _, _ := strings.Cut(unescape(filePath(strings.TrimSpace(value))), "\x00")
	for _, home := range []string{"$HOME", "${HOME}", "%USERPROFILE%"} {
		if rest, ok := strings.CutPrefix(lenient, home); ok {
			lenient = "~" + rest
		}
	}
	if strings.HasPrefix(lenient, "~") { // ~ada may be this user's home
		if name, rest, _ := strings.Cut(lenient[1:], "/"); name == filepath.Base(expandHome("~")) {
			lenient = "~/" + rest
		}
	}
	for _, p := range slices.Compact([]string{filePath(value), lenient}) {
		if len(p) > maxPathLength {
			p = path.Clean(p)
		}
		if h.local() && len(p) <= maxPathLength {
			places = append(places, h.resolve(p)...)
		}
		places = append(places, spellings(expandHome(p))...)
	}
	return places
}

// protects says why no call may point at a place, or "".
func (h *Host) protects(place string, removed bool) string {
	key := pathKey(place)
	if isClientConfig(key) || removed && isClientFolder(key) {
		return "points at an MCP client's config"
	}
	wild := removed && strings.ContainsAny(key, "*?")
	for _, protected := range h.protected {
		if inside(key, protected) && !h.owns(place) {
			return "points at Callgate's policy, state, keys or binary, or at a client's config"
		}
		if removed && inside(protected, key) || wild && (matchName(key, protected) || matchName(key+"/*", protected)) {
			return "would move or delete a folder that holds a protected file"
		}
	}
	return ""
}

func (h *Host) owns(place string) bool {
	if h.Own == "" {
		return false
	}
	all, _ := allInside([]string{place}, h.meanings(h.Own))
	return all
}

// Clients start whatever servers these files name, wherever a project keeps them.
var (
	clientConfigs = []string{
		".mcp.json", "mcp.json", "mcp_config.json", "mcp_settings.json", "cline_mcp_settings.json",
		"claude_desktop_config.json", ".claude.json", ".claude/settings.json", ".claude/settings.local.json",
		".gemini/settings.json", ".codex/config.toml", ".vscode/settings.json", "code/user/settings.json", "code - insiders/user/settings.json",
		".zed/settings.json", "zed/settings.json",
	}
	clientFolders = []string{".claude", ".cursor", ".vscode", ".gemini", ".codex", ".codeium", ".windsurf", ".zed"}
)

func isClientConfig(key string) bool { return endsInOneOf(key, clientConfigs) }
func isClientFolder(key string) bool { return endsInOneOf(key, clientFolders) }

// endsInOneOf ignores letter case on every system: a project may be opened on another.
func endsInOneOf(key string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		start := len(key) - len(name)
		return start >= 0 && (start == 0 || key[start-1] == '/') && strings.EqualFold(key[start:], name)
	})
}

// namesPort looks for an approver's port anywhere in a URL, whatever the host:
// any name can resolve to this machine, and a query can carry a redirect.
func (h *Host) namesPort(address string) bool {
	for _, after := range strings.Split(unescape(withoutBreaks(address)), ":")[1:] {
		digits := after[:len(after)-len(strings.TrimLeft(after, "+0123456789"))]
		if port, err := strconv.Atoi(digits); err == nil && slices.Contains(h.Ports, port) {
			return true
		}
	}
	return false
}
