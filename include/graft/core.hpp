#pragma once
// All that it takes to write patterns and rules and to run them. It includes no file I/O, shape rule or kernel.

#include <graft/match/find.hpp>
#include <graft/pattern/idioms.hpp>
#include <graft/pattern/path.hpp>
#include <graft/rewrite/clean_rewrite.hpp>
#include <graft/rewrite/driver.hpp>
#include <graft/version.hpp>
