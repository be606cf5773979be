#pragma once

#include <graft/io/load.hpp>
#include <graft/io/save.hpp>
