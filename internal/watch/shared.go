package watch

import (
	"context"
	"sync"
)

// Shared runs one watch for each query, however many units need it.
type Shared struct {
	api     *API
	handler func(Query) Handler

	mu      sync.Mutex
	running map[Query]bool
}

// NewShared returns a set of watches that get their handlers from handler.
func NewShared(api *API, handler func(Query) Handler) *Shared {
	return &Shared{api: api, handler: handler, running: map[Query]bool{}}
}

// Need starts the watch for query unless it runs already. It runs until ctx ends.
func (s *Shared) Need(ctx context.Context, query Query) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.running[query] {
		s.running[query] = true
		go s.api.Follow(ctx, query, s.handler(query))
	}
}
