package rules

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// This file and search.go are the part of deciding that looks at the disk. Decide
// reaches them only through the Host of a local upstream.

const (
	maxLinks   = 255     // followed in one path
	maxKnown   = 256     // files whose state one decision remembers
	maxScanned = 200_000 // entries that one search of folders reads
)

// NewHost describes this machine as the upstream sees it. Roots are further
// folders that its relative paths may start from, such as a client's roots. The
// caller adds Own, and the ports of inboxes that the policy doesn't name.
func NewHost(p *Policy, up *Upstream, stateDir string, roots ...string) *Host {
	h := &Host{Open: os.OpenFile}
	own := slices.Concat(p.files, p.vars.files, userClientConfigs(), []string{stateDir, p.TLS.Cert, p.TLS.Key, p.Pins.Lock})
	if binary, err := os.Executable(); err == nil {
		own = append(own, binary)
	}
	if file, err := UserFile(); err == nil {
		own = append(own, filepath.Dir(file))
	}
	for _, path := range own {
		h.protect(path)
	}
	if _, text, err := net.SplitHostPort(p.Inbox.Listen); err == nil {
		if port, _ := strconv.Atoi(text); port != 0 {
			h.Ports = append(h.Ports, port)
		}
	}
	if up != nil && len(up.Command) > 0 {
		cwd, _ := filepath.Abs(up.Dir)
		h.given, h.look, h.holdsClientConfig = givenFolders(cwd, slices.Concat(up.Command[1:], roots)), look, holdsClientConfig
		h.bases = union([]string{cwd}, h.given)
	}
	return h
}

// protect puts a file or folder out of reach, with every link on the way to it:
// replacing one of those would replace the file.
func (h *Host) protect(path string) {
	if path == "" {
		return
	}
	path, _ = filepath.Abs(path)
	places := []string{path}
	target := followLinks(path, readLink, func(link, rest string) { places = append(places, filepath.Join(link, rest)) })
	for _, place := range append(places, target) {
		if key := pathKey(place); !slices.Contains(h.protected, key) {
			h.protected = append(h.protected, key)
		}
	}
}

// givenFolders picks the folders from a server's arguments.
func givenFolders(cwd string, words []string) (folders []string) {
	for _, word := range words {
		if _, value, isOption := strings.Cut(word, "="); isOption && strings.HasPrefix(word, "-") {
			word = value
		}
		folder := absolute(cwd, filePath(word))
		if info, err := os.Stat(folder); err == nil && info.IsDir() && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

type fileState struct {
	target     string // if it is a symbolic link
	exists     bool
	folder     bool
	hardLinked bool   // it is a file with more than one name
	id         fileID // if so
}

type fileID struct{ device, inode uint64 }

func readLink(path string) (target string, exists bool) {
	state := look(path)
	return state.target, state.exists
}

// remembering returns a host for one decision, which looks at each file once.
// Nothing is kept for longer, since a link can change between two calls.
func (h *Host) remembering() *Host {
	if !h.local() || h.files != nil {
		return h
	}
	once := *h
	once.files = map[string]fileState{}
	return &once
}

func (h *Host) state(path string) fileState {
	state, known := h.files[path]
	if !known {
		if state = h.look(path); h.files != nil && len(h.files) < maxKnown {
			h.files[path] = state
		}
	}
	return state
}

// resolved is state for a place that resolve has given, and so has looked at
// unless it lies below something missing.
func (h *Host) resolved(place string) fileState {
	if !h.local() || !filepath.IsAbs(place) || len(h.files) < maxKnown && runtime.GOOS != "windows" {
		return h.files[place]
	}
	return h.state(place)
}

func (h *Host) link(path string) (target string, exists bool) {
	state := h.state(path)
	return state.target, state.exists
}

// resolve lists every place that a path may mean. Some servers remove .. before
// they follow links and some leave it to the system; a move takes a final link
// itself, where a write goes through it.
func (h *Host) resolve(path string) (places []string) {
	add := func(place string) {
		if !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	passed := func(link, rest string) {
		if rest == "" {
			add(link)
		}
	}
	bases := h.bases
	if path = expandHome(path); filepath.IsAbs(path) {
		bases = []string{""}
	}
	for _, base := range bases {
		full := path
		if base != "" && path != "" && os.IsPathSeparator(path[0]) {
			full = filepath.VolumeName(base) + path // on Windows, \dir is on the base's drive
		} else if base != "" {
			full = base + string(filepath.Separator) + path
		}
		for _, spelling := range slices.Compact([]string{filepath.Clean(full), full}) {
			add(followLinks(spelling, h.link, passed))
			if strings.ContainsFunc(path, hasOtherSpellings) {
				add(followLinks(spelling, h.linkOrTwin, passed))
			}
		}
	}
	return places
}

// hasOtherSpellings reports whether Unicode normalisation can make r of something else.
func hasOtherSpellings(r rune) bool { return r >= utf8.RuneSelf || r == 'K' || r == ';' || r == '`' }

// linkOrTwin is link for a server that takes a missing name for the file beside
// it whose name is the same in another Unicode form.
func (h *Host) linkOrTwin(path string) (target string, exists bool) {
	if target, exists = h.link(path); exists {
		return target, true
	}
	dir, name := filepath.Split(path)
	name = norm.NFC.String(name)
	siblings, _ := os.ReadDir(dir) // a folder that cannot be read shows the server no twin either
	for _, sibling := range siblings {
		if norm.NFC.String(sibling.Name()) == name {
			return sibling.Name(), true
		}
	}
	return "", false
}

// followLinks resolves an absolute path as the system would, and reports each
// link with the rest of the path after it. Unlike filepath.EvalSymlinks it goes on
// where nothing exists yet, since a write may create that, through a dangling link too.
func followLinks(path string, read func(string) (target string, exists bool), passed func(link, rest string)) string {
	done, rest := splitRoot(path)
	missing := "" // nothing below it needs a look
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" || name == "." {
			continue
		} else if name == ".." {
			if done = filepath.Dir(done); len(done) < len(missing) {
				missing = ""
			}
			continue
		}
		next, target := strings.TrimSuffix(done, string(filepath.Separator))+string(filepath.Separator)+name, ""
		if missing == "" {
			var exists bool
			if target, exists = read(next); !exists {
				missing = next
			}
		}
		if target == "" || links == maxLinks {
			done = next
			continue
		}
		links++
		passed(next, rest)
		if filepath.IsAbs(target) {
			done, target = splitRoot(target)
		}
		rest = strings.TrimSuffix(filepath.ToSlash(target)+"/"+rest, "/")
	}
	return systemSpelling(done)
}

func splitRoot(path string) (root, rest string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), filepath.ToSlash(path[len(volume):])
}

// holdsClientConfig searches a folder. One too large to search counts as holding one.
func holdsClientConfig(folder string) (found bool) {
	scanned := 0
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "node_modules" && entry.IsDir() {
			return fs.SkipDir
		}
		if scanned++; scanned > maxScanned || isClientConfig(pathKey(path)) {
			found = true
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// userClientConfigs lists where clients keep a user's config, so that the
// folders which hold one, and the targets of links, are protected too.
func userClientConfigs() (files []string) {
	if home, err := os.UserHomeDir(); err == nil {
		for _, name := range []string{".claude.json", ".cursor/mcp.json", ".codeium/windsurf/mcp_config.json", ".gemini/settings.json", ".codex/config.toml"} {
			files = append(files, filepath.Join(home, name))
		}
	}
	if dir, err := os.UserConfigDir(); err == nil {
		for _, name := range []string{"Claude/claude_desktop_config.json", "Code/User/mcp.json"} {
			files = append(files, filepath.Join(dir, name))
		}
	}
	for variable, name := range map[string]string{"CODEX_HOME": "config.toml", "CLAUDE_CONFIG_DIR": ".claude.json"} {
		if dir := os.Getenv(variable); dir != "" {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files
}

// systemSpelling undoes Windows' other names for a file, such as CALLGA~1.
func systemSpelling(path string) string {
	if runtime.GOOS != "windows" {
		return path
	}
	if long, err := filepath.EvalSymlinks(path); err == nil {
		return long
	}
	if dir, name := filepath.Split(path); name != "" && dir != "" {
		return filepath.Join(systemSpelling(filepath.Clean(dir)), name)
	}
	return path
}
